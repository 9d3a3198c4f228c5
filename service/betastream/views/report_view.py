"""A report sets a period beside the one before it. This is what one holds, in every format."""

import math
from dataclasses import dataclass, make_dataclass
from datetime import date
from typing import Any

import msgspec
from pydantic import GetCoreSchemaHandler
from typing_extensions import TypedDict

from betastream.scoring.scores import Flag
from betastream.scoring.suggestions import Suggestion
from betastream.views.history_view import BucketView

# A report with more rows has no daily CTRs in them.
MOST_ROWS_WITH_DAYS = 1000


@dataclass(frozen=True)
class ReportQuery:
    """What a report is asked for."""

    by: str = "ad"
    first: date | None = None
    last: date | None = None
    campaign: str | None = None
    limit: int | None = None
    most_rows: float = math.inf
    """A report that would have more is refused."""


class BadReportQuery(ValueError):
    """The message begins with the name of the parameter that is at fault."""


class ReportRow(msgspec.Struct, gc=False):
    """One ad, campaign or segment. `name` is null for the traffic that has no campaign, or no such segment.

    `ctr` is the clicks over the impressions. `mean` is the estimate of the CTR, between `lower` and `upper`. `change`
    is 0.2 if the CTR is 20% higher than in the period before, and it is `significant` if its interval leaves out 0.
    A period is `partial` if the history has only a part of it. Only ads have a `suggestion`, with its `reason`.
    `daily` has the estimate for each day of the period, and is null in a report of over 1,000 rows.
    """

    name: str | None
    campaign: str | None
    impressions: int
    clicks: int
    retracted_clicks: int
    ctr: float | None
    mean: float | None
    lower: float | None
    upper: float | None
    partial: bool
    previous_impressions: int
    previous_clicks: int
    previous_ctr: float | None
    previous_partial: bool
    change: float | None
    change_lower: float | None
    change_upper: float | None
    significant: bool
    flags: tuple[Flag, ...]
    suggestion: Suggestion | None
    reason: str | None
    impressions_needed: int | None
    daily: list[float | None] | None

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        """For the OpenAPI document. A Struct is much quicker to make than the classes that Pydantic knows."""
        alike = make_dataclass(cls.__name__, cls.__annotations__.items(), namespace={"__doc__": cls.__doc__})
        return handler.generate_schema(alike)


ReportPeriod = TypedDict("ReportPeriod", {"from": str, "to": str, "days": int, "partial": bool})


class Report(TypedDict):
    """The periods are null for counts without times. `notes` say in sentences why one is partial.

    `rows` has the busiest first, and `row_count` is their number before any limit. `total` and `days` cover them all.
    """

    by: str
    campaign: str | None
    period: ReportPeriod | None
    previous: ReportPeriod | None
    time_zone: str
    level: float
    as_of: str | None
    notes: list[str]
    total: ReportRow
    days: list[BucketView]
    row_count: int
    rows: list[ReportRow]
