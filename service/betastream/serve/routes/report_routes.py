"""How did we do?"""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from betastream.serve.routes.parameters import FirstDay, InCampaign, LastDay, Served
from betastream.serve.service import unseen_campaign
from betastream.serve.survey.snapshot import Snapshot
from betastream.views.report_output import ReportFormat
from betastream.views.report_view import MOST_ROWS_WITH_DAYS, BadReportQuery, Report, ReportQuery

router = APIRouter(prefix="/v1")
_MOST_ROWS = 250_000
_MEDIA_TYPES = {"json": "application/json", "csv": "text/csv", "html": "text/html"}
_OTHER_FORMATS: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}, "text/html": {}}}}


@router.get("/report", response_model=Report, responses=_OTHER_FORMATS)
def report(
    service: Served,
    by: Annotated[str, Query(description="ad, campaign, or a dimension such as placement.")] = "ad",
    first: FirstDay = None,
    last: LastDay = None,
    campaign: InCampaign = None,
    output: Annotated[ReportFormat, Query(alias="format")] = "json",
    limit: Annotated[int | None, Query(ge=1, le=_MOST_ROWS, description="Only the busiest rows.")] = None,
) -> Response:
    """A period beside the one before it, from the latest survey. By default it is the last seven whole days."""
    if output == "html":
        limit = min(limit or MOST_ROWS_WITH_DAYS, MOST_ROWS_WITH_DAYS)
    query = ReportQuery(by, first, last, campaign, limit, _MOST_ROWS)
    try:
        content = service.from_snapshot(Snapshot.report, query, output)
    except BadReportQuery as error:
        raise HTTPException(422, str(error)) from None
    if content is None:
        raise unseen_campaign(campaign)
    headers = {"X-Content-Type-Options": "nosniff"}
    if output == "csv":
        headers["Content-Disposition"] = 'attachment; filename="report.csv"'
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[output])
