"""Ads, one or many."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import JSONResponse

from betastream.scoring.ordering import Sort
from betastream.scoring.scores import Flag
from betastream.scoring.views import AdView, ad_views
from betastream.serve.routes.parameters import Cursor, PathId, Served, place
from betastream.serve.survey import AdPage, ListQuery, Survey

router = APIRouter(prefix="/v1")


@router.get("/ads/{ad_id}", response_model=AdView)
def ad(service: Served, ad_id: PathId) -> JSONResponse:
    """One ad, read from Redis now."""
    return JSONResponse(ad_views(service.ad(ad_id))[0])


@router.get("/ads", response_model=AdPage)
def ads(
    service: Served,
    campaign: Annotated[str | None, Query(description="Empty for ads without a campaign.")] = None,
    flag: Flag | None = None,
    search: Annotated[str | None, Query(description="Part of an id or of a campaign's name.")] = None,
    sort: Annotated[Sort, Query(description="Highest first; with a minus, lowest first.")] = "impressions",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Cursor = None,
) -> JSONResponse:
    """A page of ads from the latest survey."""
    return JSONResponse(service.surveyed(Survey.page, ListQuery(campaign, flag, search, sort, limit, place(cursor))))
