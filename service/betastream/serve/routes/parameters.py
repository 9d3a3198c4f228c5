"""Parameters that several routes take."""

from typing import Annotated, get_args, get_origin
from urllib.parse import unquote

from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import AfterValidator, Field

from betastream.serve.service import Service
from betastream.serve.survey.snapshot import Place, decode_cursor
from betastream.stats.predictive import MAX_IMPRESSIONS
from betastream.stats.priors import Prior, parse_prior


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
# Routing sees the path still encoded, so that an id may hold a slash.
PathId = Annotated[str, Path(description="Percent-encoded."), AfterValidator(unquote)]
Count = Annotated[int, Query(ge=0, le=MAX_IMPRESSIONS)]
OptionalCount = Annotated[int | None, Query(ge=0, le=MAX_IMPRESSIONS)]
Probability = Annotated[float, Field(ge=1e-12, le=1 - 1e-12)]
Level = Annotated[float | None, Query(ge=0.5, le=0.9999, description="Of the interval; by default the configured one.")]
Cursor = Annotated[str | None, Query(max_length=5000, description="The `next` of the page before.")]
InCampaign = Annotated[str | None, Query(description="Empty for the ads without a campaign.")]
IfUnseen = Annotated[str | None, Query(description="Answer for an ad never seen from this campaign's prior.")]
Priors = Annotated[list[str] | None, Query(max_length=8, description="Further priors: uniform, jeffreys or A,B.")]


async def refuse_unknown_parameters(request: Request) -> None:
    """An answer that ignored a misspelled or repeated filter would look like the one asked for."""
    fields = {field.alias: field for field in request.scope["route"].dependant.query_params}
    for name in request.query_params:
        if name not in fields:
            known = f"this route takes {', '.join(fields)}" if fields else "this route takes none"
            raise HTTPException(422, f"{name}: no such parameter; {known}")
        if len(request.query_params.getlist(name)) > 1 and not _is_list(fields[name].field_info.annotation):
            raise HTTPException(422, f"{name}: may be given only once")


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


def place(cursor: str | None) -> Place | None:
    """Where a page begins. Raises a 422 for a cursor that this service did not give out."""
    try:
        return decode_cursor(cursor) if cursor else None
    except (ValueError, RecursionError):
        raise HTTPException(422, "cursor: not one that this service gave out") from None


def priors(stated: list[str] | None) -> list[Prior]:
    """The priors that a request names. Raises a 422 for one that cannot be read."""
    try:
        return [parse_prior(each) for each in stated or ()]
    except ValueError as error:
        raise HTTPException(422, f"prior: {error}") from None
