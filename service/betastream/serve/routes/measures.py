"""Counts, durations and values."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from betastream.scoring.measure_scores import MeasureScores
from betastream.serve.routes.parameters import Level, PathId, Served
from betastream.serve.service import Service
from betastream.views.measure_view import MeasurePrediction, MeasureView, measure_prediction, measure_views

router = APIRouter(prefix="/v1")
Bound = Annotated[float | None, Query(ge=-1e18, le=1e18)]
_MOST_EVENTS = 1e12


def _scored(service: Service, ad_id: str, name: str) -> MeasureScores:
    if name not in service.settings.measures:
        raise HTTPException(404, f"no measure is called {name!r}")
    return service.ad(ad_id).measures[name]


@router.get("/ads/{ad_id}/measures/{name}")
def measure(service: Served, ad_id: PathId, name: str, above: Bound = None, level: Level = None) -> MeasureView:
    """One measure, with the chance that its mean is `above` a value; by default the configured threshold."""
    return measure_views(_scored(service, ad_id, name), level or service.settings.level, above)[0]


@router.get("/ads/{ad_id}/measures/{name}/predictive")
def predictive(
    service: Served,
    ad_id: PathId,
    name: str,
    amount: Annotated[float, Query(alias="next", ge=1e-6, le=1e12, description="Exposure, or else events.")] = 1,
    at_least: Bound = None,
    level: Level = None,
) -> MeasurePrediction:
    """The total over the next units of exposure, for a count, or over the next events."""
    scores = _scored(service, ad_id, name)
    if scores.measure.kind == "count" and amount * scores.posterior.quantile(1 - 1e-6).item() > _MOST_EVENTS:
        raise HTTPException(422, f"next: that much exposure could bring over {_MOST_EVENTS:g} events")
    return measure_prediction(scores, amount, level or service.settings.level, at_least)
