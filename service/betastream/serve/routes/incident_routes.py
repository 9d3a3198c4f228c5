"""What is wrong now."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from betastream.events.times import iso
from betastream.serve.routes.parameters import Served
from betastream.views.incident_view import IncidentView, incident_views

router = APIRouter(prefix="/v1")


class IncidentList(TypedDict):
    """The open incidents, the worst first, as judged at `as_of`.

    While `caught_up` is false, some partition is behind, and none opens or closes.
    """

    incidents: list[IncidentView]
    as_of: str | None
    caught_up: bool


@router.get("/incidents")
def incidents(service: Served) -> IncidentList:
    """One entry for each cause. Every replica gives the same."""
    judgement = service.judgement()
    views = incident_views(judgement, service.calendar)
    return {"incidents": views, "as_of": iso(judgement.at_ms), "caught_up": service.caught_up}
