"""Parameters that several routes take."""

from collections.abc import Collection
from datetime import date
from functools import cache
from typing import Annotated, Any, Self
from urllib.parse import unquote

from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from betastream.counts.calendar import parse_date
from betastream.events.segments import dimension_of
from betastream.scoring.scores import CtrModel
from betastream.serve.service import Service
from betastream.serve.survey.snapshot import Place, decode_cursor
from betastream.stats.predictive import MAX_IMPRESSIONS
from betastream.stats.priors import Prior, parse_prior


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _decoded(segment: str) -> str:
    """A client takes a name of only dots for a step in the path, however it is encoded. So that may follow an @."""
    return segment[1:] if segment in ("@", "@.", "@..") else unquote(segment)


Served = Annotated[Service, Depends(_service)]
# Routing sees the path still encoded, so that an id may hold a slash.
PathId = Annotated[str, Path(description="Percent-encoded."), AfterValidator(_decoded)]
Count = Annotated[int, Query(ge=0, le=MAX_IMPRESSIONS)]
OptionalCount = Annotated[int | None, Query(ge=0, le=MAX_IMPRESSIONS)]
Probability = Annotated[float, Field(ge=1e-12, le=1 - 1e-12)]
Level = Annotated[float | None, Query(ge=0.5, le=0.9999, description="Of the interval; by default the configured one.")]
Days = Annotated[float, Query(ge=1, le=365, description="The days that the impressions are spread over.")]
ChosenModel = Annotated[CtrModel, Query(description="steady takes the CTR for constant, at the lifetime posterior.")]
Cursor = Annotated[str | None, Query(max_length=5000, description="The `next` of the page before.")]
InCampaign = Annotated[str | None, Query(description="Empty for the ads without a campaign.")]
Day = Annotated[date, BeforeValidator(parse_date)]
FirstDay = Annotated[Day | None, Query(alias="from", description="The first day, in the history's time zone.")]
LastDay = Annotated[Day | None, Query(alias="to", description="The last day, which is included.")]
IfUnseen = Annotated[str | None, Query(description="Answer for an ad never seen from this campaign's prior.")]
Priors = Annotated[list[str] | None, Query(max_length=8, description="Further priors: uniform, jeffreys or A,B.")]


async def refuse_unknown_parameters(request: Request) -> None:
    """An answer that ignored a misspelled or repeated filter would look like the one asked for."""
    if not request.scope["query_string"]:
        return
    known = _documented_parameters(request.app, request.method, request.scope["route"].path_format)
    for name in request.query_params:
        if name not in known:
            raise HTTPException(422, f"{name}: no such parameter; this route takes {', '.join(known) or 'none'}")
        if len(request.query_params.getlist(name)) > 1 and not known[name]:
            raise HTTPException(422, f"{name}: may be given only once")


@cache
def _documented_parameters(app: FastAPI, method: str, path: str) -> dict[str, bool]:
    """A route's query parameters in the OpenAPI document, and whether each is a list."""
    parameters = app.openapi()["paths"][path][method.lower()].get("parameters", [])
    return {each["name"]: _is_list(each["schema"]) for each in parameters if each["in"] == "query"}


def _is_list(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "array" or any(map(_is_list, schema.get("anyOf", [])))


class QueryModel(BaseModel):
    """The parameters of a busy route, which are validated in one call.

    FastAPI takes a handler's parameters one by one, also the absent ones, and that costs more than a prediction does.
    """

    @classmethod
    def openapi(cls) -> dict[str, Any]:
        """For the route's `openapi_extra`."""
        model = cls.model_json_schema()
        parameters = [
            {"name": name, "in": "query", "required": name in model.get("required", ()), "schema": schema}
            for name, schema in model["properties"].items()
        ]
        return {"parameters": parameters}

    @classmethod
    def of(cls, request: Request) -> Self:
        """Raises RequestValidationError, as FastAPI would. `refuse_unknown_parameters` must have run."""
        is_list = _documented_parameters(request.app, request.method, request.scope["route"].path_format)
        given = request.query_params
        try:
            return cls.model_validate({name: given.getlist(name) if is_list[name] else given[name] for name in given})
        except ValidationError as error:
            causes = [{**cause, "loc": ("query", *cause["loc"])} for cause in error.errors()]
            raise RequestValidationError(causes) from None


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


def checked_segments(segments: list[str], known: Collection[str]) -> tuple[str, ...]:
    """Raises a 422 unless each names another of the `known` segments' dimensions. A new value is no fault."""
    dimensions, named = set(map(dimension_of, known)), list(map(dimension_of, segments))
    for segment in segments:
        # A store that has no segments yet cannot tell a right name from a wrong one.
        if "=" not in segment or (dimensions and dimension_of(segment) not in dimensions):
            example = min(known, default="placement=footer")
            raise HTTPException(422, f"segment: {segment!r} is in no dimension of the store; write one like {example}")
    if len(set(named)) < len(named):
        raise HTTPException(422, "segment: name at most one value of each dimension")
    return tuple(segments)
