"""An HTTP server in a background thread."""

import asyncio
import resource
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from betastream.runtime.authentication import Authentication
from betastream.runtime.endpoint import Endpoint
from betastream.runtime.errors import UserError

_REQUEST_SECONDS = 10


class _ImpatientProtocol(HttpToolsProtocol):
    """Closes a connection that does not finish a request's headers in time. uvicorn would wait for ever."""

    _deadline: asyncio.TimerHandle

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_REQUEST_SECONDS, self._close_if_idle)

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._deadline = self.loop.call_later(_REQUEST_SECONDS, self._close_if_idle)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


def bind(endpoint: Endpoint) -> socket.socket:
    """A listening socket. Raises UserError if the address is taken, or would be open to anyone."""
    endpoint.refuse_if_open()
    family = socket.AF_INET6 if endpoint.is_ipv6 else socket.AF_INET
    try:
        return socket.create_server((endpoint.host, endpoint.port), family=family, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise UserError(f"cannot listen on {endpoint.url}: {cause}; choose another --host or --port") from None


@contextmanager
def listening(app: ASGIApp, endpoint: Endpoint) -> Iterator[None]:
    """Serves `app`, behind authentication, until the block ends. Raises UserError as `bind` does."""
    # Each connection is an open file, and the usual limit of 1,024 is soon reached.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    config = uvicorn.Config(
        Authentication(app, endpoint),
        http=_ImpatientProtocol,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([bind(endpoint)],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(4)
