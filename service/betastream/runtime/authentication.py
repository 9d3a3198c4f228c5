"""Who may ask: this machine, or whoever holds the token."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from betastream.runtime.errors import UserError
from betastream.settings import Settings

MAX_TARGET_BYTES = 32_768
_PROBES = ("/healthz", "/readyz")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refuse_open_listening(settings: Settings) -> None:
    if not (is_loopback(settings.host) or settings.token or settings.allow_unauthenticated):
        raise UserError(
            f"listening on {settings.host} needs a token (BETASTREAM_TOKEN), or BETASTREAM_ALLOW_UNAUTHENTICATED=true"
        )


class Guard:
    """Probes and the page's own files hold no figures, so they need no token."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token and settings.token.get_secret_value().encode()
        self._checks_host = is_loopback(settings.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["raw_path"].decode("utf-8", "replace")
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        known = not self._token or (
            scheme.lower() == "bearer" and hmac.compare_digest(offered.encode("latin-1"), self._token)
        )
        app = self._app
        if len(path) + len(scope["query_string"]) > MAX_TARGET_BYTES:
            app = JSONResponse({"error": f"the URL is longer than {MAX_TARGET_BYTES} bytes"}, 414)
        elif self._checks_host and not _names_loopback(headers.get("host", "")):
            # A web page elsewhere could otherwise point its own name at this machine and read the answers.
            app = JSONResponse({"error": "the Host header must be localhost or a loopback address"}, 403)
        elif not (known or path in (*_PROBES, "/") or path.startswith("/page/")):
            app = JSONResponse({"error": "a bearer token is needed"}, 401, {"WWW-Authenticate": "Bearer"})
        await app({**scope, "path": path, "authenticated": known}, receive, send)


def _names_loopback(header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header}").hostname or "")
    except ValueError:
        return False
