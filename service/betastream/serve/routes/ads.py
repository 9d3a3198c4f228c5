"""Ads, one or many."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse
from typing_extensions import TypedDict

from betastream.scoring.scores import Flag
from betastream.serve.routes.parameters import ChosenModel, Cursor, InCampaign, PathId, Served, checked_segments, place
from betastream.serve.routes.responses import FastJSONResponse
from betastream.serve.service import unseen
from betastream.serve.survey.snapshot import AdPage, ListQuery, PosteriorPage, Snapshot
from betastream.views.ad_view import AdView, ad_views
from betastream.views.ordering import Sort

router = APIRouter(prefix="/v1")


class Lookup(TypedDict):
    """The ads that exist, and the ids of those that do not."""

    ads: list[AdView]
    missing: list[str]


@router.get("/ads/{ad_id}", response_model=AdView)
async def ad(service: Served, ad_id: PathId, model: ChosenModel = "current") -> Response:
    """One ad, read from Redis now."""
    found = await service.lookups.find(ad_id)
    if found is None:
        raise unseen(ad_id)
    return FastJSONResponse(found.view(model))


@router.get("/lookup", response_model=Lookup)
def lookup(
    service: Served, ids: Annotated[list[str], Query(alias="id", max_length=1000)], model: ChosenModel = "current"
) -> JSONResponse:
    """Several ads, read from Redis now, in the order asked."""
    found = {view["ad_id"]: view for view in ad_views(service.ads(ids).under(model))}
    missing = [ad_id for ad_id in ids if ad_id not in found]
    return JSONResponse({"ads": [found[ad_id] for ad_id in ids if ad_id in found], "missing": missing})


@router.get("/ads", response_model=AdPage)
def ads(
    service: Served,
    campaign: InCampaign = None,
    flag: Flag | None = None,
    search: Annotated[str | None, Query(description="Part of an id or of a campaign's name.")] = None,
    sort: Annotated[Sort, Query(description="Highest first; with a minus, lowest first.")] = "impressions",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Cursor = None,
    model: ChosenModel = "current",
) -> JSONResponse:
    """A page of ads from the latest survey."""
    query = ListQuery(campaign, flag, search, sort, limit, place(cursor), model)
    return JSONResponse(service.from_snapshot(Snapshot.ad_page, query))


@router.get("/posteriors", response_model=PosteriorPage)
def posteriors(
    service: Served,
    campaign: InCampaign = None,
    segments: Annotated[list[str] | None, Query(alias="segment", description="Such as placement=footer.")] = None,
    limit: Annotated[int, Query(ge=1, le=50_000)] = 10_000,
    cursor: Cursor = None,
    model: ChosenModel = "current",
) -> Response:
    """Each ad's current alpha, beta and flags from the latest survey, as columns, for an ad server to sample from."""
    in_segments = checked_segments(segments or [], service.patterns.mix.effects)
    query = ListQuery(campaign, sort="ad_id", limit=limit, after=place(cursor), model=model, segments=in_segments)
    return FastJSONResponse(service.from_snapshot(Snapshot.posterior_page, query))
