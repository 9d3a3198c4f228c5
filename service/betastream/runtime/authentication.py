"""Who may ask: this machine, or whoever holds the token."""

import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from betastream.runtime.endpoint import Endpoint, is_loopback

MAX_TARGET_BYTES = 32_768
# Probes and the page's own files hold no figures, so they need no token.
_OPEN_PATHS = ("/healthz", "/readyz", "/")
_OPEN_FOLDER = "/page/"


class Authentication:
    """Middleware that refuses a request, or passes it on with `authenticated` in its scope.

    It also leaves the path percent-encoded, so that an id in it may hold a slash.
    """

    def __init__(self, app: ASGIApp, endpoint: Endpoint) -> None:
        self._app = app
        self._endpoint = endpoint
        self._checks_host = is_loopback(endpoint.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        path = scope["raw_path"].decode("utf-8", "replace")
        authenticated = self._has_token(headers)
        app = self._app
        if len(path) + len(scope["query_string"]) > MAX_TARGET_BYTES:
            app = JSONResponse({"error": f"the URL is longer than {MAX_TARGET_BYTES} bytes"}, 414)
        elif self._checks_host and not _names_loopback(headers.get("host", "")):
            # A web page elsewhere could otherwise point its own name at this machine and read the answers.
            app = JSONResponse({"error": "the Host header must be localhost or a loopback address"}, 403)
        elif not (authenticated or path in _OPEN_PATHS or path.startswith(_OPEN_FOLDER)):
            app = JSONResponse({"error": "a bearer token is needed"}, 401, {"WWW-Authenticate": "Bearer"})
        await app({**scope, "path": path, "authenticated": authenticated}, receive, send)

    def _has_token(self, headers: Headers) -> bool:
        token = self._endpoint.token
        if not token:
            return True
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(offered.encode("latin-1"), token.encode())


def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False
