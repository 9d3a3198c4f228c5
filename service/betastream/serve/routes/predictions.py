"""Clicks to come."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from betastream.serve.routes.parameters import Count, IfUnseen, Level, OptionalCount, PathId, Probability, Served
from betastream.serve.routes.responses import FastJSONResponse
from betastream.serve.service import unseen
from betastream.stats.predictive import MAX_IMPRESSIONS, impressions_needed
from betastream.views.prediction_view import Prediction, prediction

router = APIRouter(prefix="/v1")
_MAX_POINTS = 10_000
# Up to this many, a plain prediction takes less time than handing it to a thread would.
_QUICK_IMPRESSIONS = 1_000_000


class Needed(TypedDict):
    """`impressions` is null if no number up to 1e12 is enough."""

    clicks: int
    probability: float
    impressions: int | None


def _points(first: int | None, last: int | None, step: int) -> range:
    if last is None and first is not None:
        raise HTTPException(422, "pmf_to: needed with pmf_from")
    points = range(first or 0, 0 if last is None else last + 1, step)
    if last is not None and not 0 < len(points) <= _MAX_POINTS:
        raise HTTPException(422, f"pmf_to: from pmf_from by pmf_step there must be 1 to {_MAX_POINTS} points")
    return points


@router.get("/ads/{ad_id}/predictive", response_model=Prediction)
async def predictive(
    service: Served,
    ad_id: PathId,
    impressions: Count,
    at_least: OptionalCount = None,
    at_most: OptionalCount = None,
    quantile: Annotated[list[Probability] | None, Query(max_length=20)] = None,
    pmf_from: OptionalCount = None,
    pmf_to: OptionalCount = None,
    pmf_step: Annotated[int, Query(ge=1, le=MAX_IMPRESSIONS)] = 1,
    level: Level = None,
    campaign: IfUnseen = None,
) -> Response:
    """Clicks in the ad's next impressions."""
    points = _points(pmf_from, pmf_to, pmf_step)
    if found := await service.lookups.find(ad_id):
        rate = found.posterior
    elif campaign is None:
        raise unseen(ad_id)
    else:
        rate = (await run_in_threadpool(service.ad, ad_id, campaign)).posterior

    level = level or service.settings.level
    predict = partial(prediction, rate, impressions, level, at_least, at_most, quantile or (), points)
    is_quick = impressions <= _QUICK_IMPRESSIONS and not (quantile or points)
    return FastJSONResponse(predict() if is_quick else await run_in_threadpool(predict))


@router.get("/ads/{ad_id}/impressions-needed")
def needed(
    service: Served,
    ad_id: PathId,
    clicks: Count,
    probability: Annotated[float, Query(ge=1e-6, le=1 - 1e-6)] = 0.9,
    campaign: IfUnseen = None,
) -> Needed:
    """The further impressions that bring that many clicks with that probability; null if 1e12 are not enough."""
    rate = service.ad(ad_id, campaign).posterior
    impressions = impressions_needed(rate.alpha.item(), rate.beta.item(), clicks, probability)
    return {"clicks": clicks, "probability": probability, "impressions": impressions}
