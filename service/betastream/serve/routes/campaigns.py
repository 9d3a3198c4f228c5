"""Campaigns."""

from typing import Annotated

from fastapi import APIRouter, Query

from betastream.serve.routes.parameters import ChosenModel, Cursor, PathId, Served, place
from betastream.serve.service import unseen_campaign
from betastream.serve.survey.snapshot import CampaignPage, ListQuery, Snapshot
from betastream.views.campaign_view import CampaignView

router = APIRouter(prefix="/v1")


@router.get("/campaigns")
def campaigns(
    service: Served,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Cursor = None,
    model: ChosenModel = "current",
) -> CampaignPage:
    """A page of campaigns from the latest survey, the busiest first."""
    return service.from_snapshot(Snapshot.campaign_page, ListQuery(limit=limit, after=place(cursor), model=model))


@router.get("/campaigns/{name}")
def campaign(service: Served, name: PathId, model: ChosenModel = "current") -> CampaignView:
    """One campaign's totals, prior, current CTR and flagged ads, from the latest survey."""
    if (view := service.from_snapshot(Snapshot.campaign, name, model)) is None:
        raise unseen_campaign(name)
    return view
