"""Probes and metrics."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse

from betastream.serve.routes.parameters import Served
from betastream.serve.threads import in_probe_thread

router = APIRouter()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Served) -> Response:
    """For Prometheus."""
    return Response(await in_probe_thread(service.metrics), media_type="text/plain; version=0.0.4; charset=utf-8")


@router.get("/healthz")
async def healthz(service: Served) -> dict[str, str]:
    """The process is alive; 503 if it is stuck and should be restarted."""
    if problem := service.watchdog.problem:
        raise HTTPException(503, problem)
    return {"status": "alive"}


@router.get("/readyz")
async def readyz(service: Served) -> dict[str, str]:
    """The figures are current; otherwise 503 with the reason."""
    if problem := await in_probe_thread(service.problem):
        raise HTTPException(503, problem)
    return {"status": "ready"}
