"""The two commonest questions skip FastAPI's routing and validation, which cost more than the answers do."""

import re
from urllib.parse import unquote

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from betastream.runtime.errors import UserError
from betastream.serve.lookups import Lookups
from betastream.serve.service import Service
from betastream.store.connection import REDIS_ERRORS
from betastream.views.prediction_view import prediction

# Up to a million impressions, a prediction takes less time than handing it to a thread would.
_PLAIN = re.compile(
    r"GET /v1/ads/([^/?]+)(?:\?|/predictive\?impressions=(\d{1,6}|1000000)(?:&at_least=(\d{1,7}))?)", re.ASCII
)


class Shortcut:
    """Whatever it cannot answer, every error included, goes on to the routes."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service, self._lookups = app, service, Lookups(service.ads)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        asked = _PLAIN.fullmatch(f"{scope['method']} {scope['path']}?{scope['query_string'].decode('latin-1')}")
        body = await self._answer(*asked.groups()) if asked else None
        await (Response(body, media_type="application/json") if body else self._app)(scope, receive, send)

    async def _answer(self, quoted_id: str, impressions: str | None, at_least: str | None) -> bytes | None:
        try:
            found = await self._lookups.find(ad_id := unquote(quoted_id))
        except (*REDIS_ERRORS, UserError):
            return None
        if (row := found.rows.get(ad_id)) is None:
            return None
        if impressions is None:
            return msgspec.json.encode(found.views[row])
        rate, level = found.scores.posterior[row], self._service.settings.level
        return msgspec.json.encode(prediction(rate, int(impressions), level, int(at_least) if at_least else None))
