"""Clicks to come."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from betastream.serve.routes.parameters import Count, OptionalCount, PathId, Served
from betastream.stats.predictive import Predictive

router = APIRouter(prefix="/v1")


@router.get("/ads/{ad_id}/predictive")
def predictive(service: Served, ad_id: PathId, impressions: Count, at_least: OptionalCount = None) -> JSONResponse:
    """Clicks in the ad's next impressions."""
    posterior = service.ad(ad_id).posterior
    clicks = Predictive(posterior.alpha.item(), posterior.beta.item(), impressions)
    lower, upper = clicks.interval(service.settings.level)
    p_at_least = None if at_least is None else clicks.at_least(at_least)
    return JSONResponse(
        {"mean": clicks.mean, "variance": clicks.variance, "lower": lower, "upper": upper, "p_at_least": p_at_least}
    )
