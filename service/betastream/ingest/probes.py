"""The two routes of a worker that runs by itself."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from betastream.ingest.worker import Worker


def probes(worker: Worker) -> Starlette:
    """The application that answers /healthz and /readyz. Only a caller with the token is told the cause."""

    def answer(request: Request, problem: str | None, status: str) -> JSONResponse:
        if problem:
            return JSONResponse({"error": problem if request.scope["authenticated"] else "not ready"}, 503)
        return JSONResponse({"status": status})

    async def healthz(request: Request) -> JSONResponse:
        return answer(request, worker.watchdog.problem, "alive")

    async def readyz(request: Request) -> JSONResponse:
        return answer(request, worker.problem, "ready")

    return Starlette(routes=[Route("/healthz", healthz), Route("/readyz", readyz)])
