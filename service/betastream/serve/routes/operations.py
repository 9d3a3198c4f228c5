"""Totals, probes and metrics."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from typing_extensions import TypedDict

from betastream.events.times import iso
from betastream.serve.routes.parameters import Served

router = APIRouter()


class Summary(TypedDict):
    ads: int
    impressions: int
    clicks: int
    rejected: int
    rejected_by_reason: dict[str, int]
    skipped_by_reason: dict[str, int]
    lag_records: int
    caught_up: bool
    last_event: str | None


@router.get("/v1/summary")
def summary(service: Served) -> Summary:
    """Totals, read from Redis now."""
    status = service.status()
    return {
        "ads": status.ads,
        "impressions": status.totals["impressions"],
        "clicks": status.totals["clicks"],
        "rejected": sum(status.group("rejected").values()),
        "rejected_by_reason": status.group("rejected"),
        "skipped_by_reason": status.group("skipped"),
        "lag_records": sum(status.lag.values()),
        "caught_up": status.caught_up,
        "last_event": iso(status.last_event_ms),
    }


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: Served) -> Response:
    """For Prometheus."""
    return Response(service.metrics(), media_type="text/plain; version=0.0.4; charset=utf-8")


@router.get("/healthz")
async def healthz() -> dict[str, str]:
    """The process is alive."""
    return {"status": "alive"}


@router.get("/readyz")
def readyz(service: Served) -> dict[str, str]:
    """The figures are current; otherwise 503 with the reason."""
    if problem := service.problem():
        raise HTTPException(503, problem)
    return {"status": "ready"}
