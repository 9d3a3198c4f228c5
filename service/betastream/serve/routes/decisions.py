"""Would another prior change this, is it above my target, and which ad is best?"""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field
from typing_extensions import TypedDict

from betastream.counts.calendar import day_number
from betastream.serve.routes.parameters import (
    ChosenModel,
    Count,
    FirstDay,
    InCampaign,
    OptionalCount,
    PathId,
    Priors,
    Probability,
    Served,
    priors,
)
from betastream.serve.service import unseen_campaign
from betastream.serve.survey.snapshot import ListQuery, Snapshot
from betastream.settings.schema import Override
from betastream.views.ad_view import AdView, ad_views
from betastream.views.evidence_view import EvidenceReport, SensitivityReport, evidence_report, sensitivity_report
from betastream.views.prediction_view import Prediction, outlook, prediction
from betastream.views.standings import MAX_COMPARED, Comparison, comparison

router = APIRouter(prefix="/v1")


class WhatIf(TypedDict):
    """An imagined ad, with the answers of the routes for a real one."""

    ad: AdView
    sensitivity: SensitivityReport
    evidence: EvidenceReport
    predictive: Prediction | None


@router.get("/ads/{ad_id}/sensitivity")
def sensitivity(
    service: Served, ad_id: PathId, prior: Priors = None, tolerance: Probability | None = None
) -> SensitivityReport:
    """The ad under other priors, and the figures behind `prior_sensitive` and `prior_conflict`."""
    return sensitivity_report(service.ad(ad_id), priors(prior), tolerance)


@router.get("/ads/{ad_id}/evidence")
def evidence(
    service: Served,
    ad_id: PathId,
    ctr: Annotated[Probability | None, Query(description="To test against; by default the ad's target.")] = None,
    prior: Priors = None,
    candidate: Annotated[list[Probability] | None, Query(max_length=100, description="CTRs to weigh.")] = None,
    odds: Annotated[list[Annotated[float, Field(gt=0, le=1e12)]] | None, Query(max_length=100)] = None,
    model: ChosenModel = "current",
) -> EvidenceReport:
    """Bayes factors, the p-value, candidate CTRs, and confidence intervals beside the credible one."""
    if odds and len(odds) != len(candidate or ()):
        raise HTTPException(422, "odds: give one for each candidate")
    return evidence_report(service.ad(ad_id).under(model), ctr, priors(prior), candidate or (), odds or ())


@router.get("/compare")
def compare(
    service: Served,
    ids: Annotated[list[str] | None, Query(alias="id", max_length=MAX_COMPARED)] = None,
    campaign: InCampaign = None,
    first: FirstDay = None,
    model: ChosenModel = "current",
) -> Comparison:
    """The named ads, or a campaign's, ranked by lower bound, with the winner once that is safe to say."""
    if (ids is None) == (campaign is None):
        raise HTTPException(422, "id: name the ads, or else give a campaign")
    ids = ids or service.from_snapshot(Snapshot.ad_ids, ListQuery(campaign, limit=MAX_COMPARED + 1))
    if not ids:
        raise unseen_campaign(campaign)
    if len(ids) > MAX_COMPARED:
        raise HTTPException(422, f"campaign: it has over {MAX_COMPARED} ads; name those to compare with id")
    scores = service.all_of(ids).under(model)
    if first and not len(scores.counts.days):
        raise HTTPException(422, "from: the counts of these ads are in no day")
    if first and day_number(first) > scores.today:
        raise HTTPException(422, "from: it is in the future")
    return comparison(scores, day_number(first) if first else None)


@router.get("/what-if")
def what_if(
    service: Served,
    impressions: Count,
    clicks: Count,
    prior: Annotated[str | None, Query(description="uniform, jeffreys or A,B; by default the campaign's.")] = None,
    campaign: InCampaign = None,
    target: Probability | None = None,
    next_impressions: OptionalCount = None,
    at_least: OptionalCount = None,
) -> WhatIf:
    """Everything about an ad with these counts, whose CTR is taken for constant. Nothing is stored."""
    if at_least is not None and next_impressions is None:
        raise HTTPException(422, "next_impressions: needed with at_least")
    own = Override.model_construct(prior=priors([prior])[0] if prior else None, target=target)
    ad = service.imagined("what-if", campaign or "", impressions, clicks, own).under("steady")
    predictive = None
    if next_impressions is not None:
        predictive = prediction(outlook(ad), next_impressions, days=1, level=service.settings.level, at_least=at_least)
    return {
        "ad": ad_views(ad)[0],
        "sensitivity": sensitivity_report(ad),
        "evidence": evidence_report(ad),
        "predictive": predictive,
    }
