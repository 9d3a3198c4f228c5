"""Clicks to come."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from betastream.serve.routes.parameters import (
    ChosenModel,
    Count,
    Days,
    IfUnseen,
    Level,
    OptionalCount,
    PathId,
    Probability,
    QueryModel,
    Served,
)
from betastream.serve.routes.responses import FastJSONResponse
from betastream.serve.service import unseen
from betastream.stats.predictive import MAX_IMPRESSIONS, impressions_needed
from betastream.views.prediction_view import Prediction, outlook, prediction

router = APIRouter(prefix="/v1")
_MAX_POINTS = 10_000
# Up to this many, a plain prediction takes less time than handing it to a thread would.
_QUICK_IMPRESSIONS = 1_000_000


class Needed(TypedDict):
    """`impressions` is null if no number up to 1e12 is enough."""

    clicks: int
    probability: float
    impressions: int | None


class PredictionQuery(QueryModel):
    """What a prediction is asked for."""

    impressions: Count
    days: Days = 1
    model: ChosenModel = "current"
    at_least: OptionalCount = None
    at_most: OptionalCount = None
    quantile: Annotated[list[Probability] | None, Query(max_length=20)] = None
    pmf_from: OptionalCount = None
    pmf_to: OptionalCount = None
    pmf_step: Annotated[int, Query(ge=1, le=MAX_IMPRESSIONS)] = 1
    level: Level = None
    campaign: IfUnseen = None

    def points(self) -> range:
        """The numbers of clicks whose probabilities are wanted. Raises a 422 if they are too few or too many."""
        if self.pmf_to is None:
            if self.pmf_from is not None:
                raise HTTPException(422, "pmf_to: needed with pmf_from")
            return range(0)
        points = range(self.pmf_from or 0, self.pmf_to + 1, self.pmf_step)
        if not 0 < len(points) <= _MAX_POINTS:
            raise HTTPException(422, f"pmf_to: from pmf_from by pmf_step there must be 1 to {_MAX_POINTS} points")
        return points


@router.get("/ads/{ad_id}/predictive", response_model=Prediction, openapi_extra=PredictionQuery.openapi())
async def predictive(service: Served, ad_id: PathId, request: Request) -> Response:
    """Clicks in the ad's next impressions."""
    query = PredictionQuery.of(request)
    points = query.points()
    if found := await service.lookups.find(ad_id):
        ad = found.outlook(query.model)
    elif query.campaign is None:
        raise unseen(ad_id)
    else:
        imagined = await run_in_threadpool(service.ad, ad_id, query.campaign)
        ad = outlook(imagined.under(query.model))

    level = query.level or service.settings.level
    quantiles = query.quantile or ()
    predict = partial(
        prediction, ad, query.impressions, query.days, level, query.at_least, query.at_most, quantiles, points
    )
    is_quick = query.impressions <= _QUICK_IMPRESSIONS and not (quantiles or points)
    return FastJSONResponse(predict() if is_quick else await run_in_threadpool(predict))


@router.get("/ads/{ad_id}/impressions-needed")
def needed(
    service: Served,
    ad_id: PathId,
    clicks: Count,
    probability: Annotated[float, Query(ge=1e-6, le=1 - 1e-6)] = 0.9,
    campaign: IfUnseen = None,
    days: Days = 1,
    model: ChosenModel = "current",
) -> Needed:
    """The further impressions that bring that many clicks with that probability; null if 1e12 are not enough."""
    ad = outlook(service.ad(ad_id, campaign).under(model))
    impressions = impressions_needed(partial(ad.clicks_in, days=days), clicks, probability)
    return {"clicks": clicks, "probability": probability, "impressions": impressions}
