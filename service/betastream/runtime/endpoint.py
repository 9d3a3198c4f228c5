"""Where a process listens for HTTP, and whom it answers."""

import ipaddress
from dataclasses import dataclass, field

from betastream.runtime.errors import UserError


@dataclass(frozen=True)
class Endpoint:
    """An address to listen on, and the bearer token that callers need, if any."""

    host: str
    port: int
    token: str | None = field(repr=False)
    allow_unauthenticated: bool

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.host

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if self.is_ipv6 else self.host
        return f"http://{host}:{self.port}"

    def refuse_if_open(self) -> None:
        """Raises UserError if other machines could ask without a token, and nobody has said that they may."""
        if not (is_loopback(self.host) or self.token or self.allow_unauthenticated):
            raise UserError(
                f"listening on {self.host} needs a token (BETASTREAM_TOKEN), or BETASTREAM_ALLOW_UNAUTHENTICATED=true"
            )


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach that name or address."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
