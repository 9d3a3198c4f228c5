"""Segments, such as placements and devices."""

from fastapi import APIRouter, HTTPException

from betastream.counts.buckets import BucketLength
from betastream.serve.routes.parameters import PathId, Served
from betastream.serve.survey.snapshot import SegmentList, Snapshot
from betastream.views.history_view import HistoryView

router = APIRouter(prefix="/v1")


@router.get("/segments")
def segments(service: Served) -> SegmentList:
    """Each segment's counts, CTR and effect, from the latest survey."""
    return service.from_snapshot(Snapshot.segment_list)


@router.get("/segments/{name}/history")
def segment_history(service: Served, name: PathId, by: BucketLength = "day") -> HistoryView:
    """The latest days or hours of a segment such as `placement=footer`, from the latest survey."""
    if (view := service.from_snapshot(Snapshot.segment_history, name, by)) is None:
        raise HTTPException(404, f"no event has been seen in segment {name!r}")
    return view
