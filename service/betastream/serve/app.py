"""The FastAPI application: routes, and errors as JSON that names the cause."""

from concurrent.futures import BrokenExecutor
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from betastream import __version__
from betastream.runtime.errors import UserError
from betastream.serve.routes import (
    ads,
    campaigns,
    decisions,
    history,
    incident_routes,
    measures,
    operations,
    page,
    predictions,
    report_routes,
    segment_routes,
    summary,
)
from betastream.serve.routes.parameters import refuse_unknown_parameters
from betastream.serve.service import Service
from betastream.serve.threads import refuse_excess
from betastream.store.connection import REDIS_ERRORS


class Error(TypedDict):
    """The answer to any request that fails."""

    error: str


def _error(request: Request, status: int, cause: str) -> JSONResponse:
    # A failing probe may name topics and fields, and probes need no token.
    return JSONResponse({"error": cause if request.scope["authenticated"] else "not ready"}, status)


async def _refused(request: Request, error: Any) -> JSONResponse:
    response = _error(request, error.status_code, error.detail)
    response.headers.update(error.headers or {})
    return response


async def _invalid(request: Request, error: Any) -> JSONResponse:
    causes = (f"{each['loc'][1]}: {each['msg'].removeprefix('Value error, ')}" for each in error.errors())
    return _error(request, 422, "; ".join(dict.fromkeys(causes)))


async def _unavailable(request: Request, error: Exception) -> JSONResponse:
    from_redis = isinstance(error, REDIS_ERRORS)
    request.app.state.service.redis_errors += from_redis
    return _error(request, 503, f"Redis is unavailable: {error}" if from_redis else str(error))


def create_app(service: Service) -> FastAPI:
    """Every route of one replica. A failure of Redis or of the survey becomes a 503."""
    app = FastAPI(
        title="betastream",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"model": Error} for status in (401, 404, 422, 503)},
    )
    app.state.service = service
    of_ads = (ads, predictions, decisions, measures)
    for module in (*of_ads, campaigns, history, segment_routes, incident_routes, report_routes, summary):
        app.include_router(module.router, dependencies=[Depends(refuse_excess), Depends(refuse_unknown_parameters)])
    # Load balancers, scrapers and links add parameters of their own.
    for module in (operations, page):
        app.include_router(module.router)
    app.add_exception_handler(HTTPException, _refused)
    app.add_exception_handler(RequestValidationError, _invalid)
    for kind in (*REDIS_ERRORS, UserError, BrokenExecutor):
        app.add_exception_handler(kind, _unavailable)
    # The first request with parameters would otherwise wait for this document to be built.
    app.openapi()
    return app
