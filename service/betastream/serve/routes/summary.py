"""The store's totals."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from betastream.events.times import iso
from betastream.serve.routes.parameters import Served

router = APIRouter(prefix="/v1")


class Summary(TypedDict):
    """The whole store's totals and tallies, and whether they are current."""

    ads: int
    impressions: int
    clicks: int
    retracted_clicks: int
    waiting_retractions: int
    rejected: int
    rejected_by_reason: dict[str, int]
    skipped_by_reason: dict[str, int]
    counted_by_reason: dict[str, int]
    lag_records: int
    caught_up: bool
    last_event: str | None
    disagreeing_settings: dict[str, list[list[str]]]


@router.get("/summary")
def summary(service: Served) -> Summary:
    """Totals, read from Redis now."""
    status = service.status()
    return {
        "ads": status.ads,
        "impressions": status.totals["impressions"],
        "clicks": status.totals["clicks"],
        "retracted_clicks": status.totals["retracted"],
        "waiting_retractions": status.totals["waiting"],
        "rejected": sum(status.group("rejected").values()),
        "rejected_by_reason": status.group("rejected"),
        "skipped_by_reason": status.group("skipped"),
        "counted_by_reason": status.group("counted"),
        "lag_records": sum(status.lag.values()),
        "caught_up": status.caught_up,
        "last_event": iso(status.last_event_ms),
        "disagreeing_settings": status.disagreements,
    }
