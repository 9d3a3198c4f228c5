"""Counts by day and by hour, and the drift that is learned from them."""

from fastapi import APIRouter

from betastream.counts.buckets import BucketLength
from betastream.serve.routes.parameters import PathId, Served
from betastream.serve.service import unseen_campaign
from betastream.serve.survey.snapshot import DriftReport, Snapshot
from betastream.views.history_view import HistoryView

router = APIRouter(prefix="/v1")


@router.get("/ads/{ad_id}/history")
def ad_history(service: Served, ad_id: PathId, by: BucketLength = "day") -> HistoryView:
    """The ad's latest days or hours, read from Redis now."""
    return service.ad_history(ad_id, by)


@router.get("/campaigns/{name}/history")
def campaign_history(service: Served, name: PathId, by: BucketLength = "day") -> HistoryView:
    """The latest days or hours of the campaign's ads together, from the latest survey."""
    if (view := service.from_snapshot(Snapshot.campaign_history, name, by)) is None:
        raise unseen_campaign(name)
    return view


@router.get("/history")
def store_history(service: Served, by: BucketLength = "day") -> HistoryView:
    """The whole store's latest days, from the latest survey, or all their hours, read from Redis now."""
    return service.from_snapshot(Snapshot.store_days) if by == "day" else service.store_hours()


@router.get("/drift")
def drift(service: Served) -> DriftReport:
    """How much the store's CTRs move, and how well its latest days were predicted, from the latest survey."""
    return service.from_snapshot(Snapshot.drift_report)
