"""An HTTP server in a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from betastream.runtime.authentication import Authentication
from betastream.runtime.endpoint import Endpoint
from betastream.runtime.errors import UserError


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
    config = uvicorn.Config(
        Authentication(app, endpoint),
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
