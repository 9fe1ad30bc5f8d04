"""Decides who may change cases, and under which name."""

import getpass
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from starlette.requests import Request

from fraudstream.errors import UsageError
from fraudstream_dashboard.state.alerts import display_text

LOOPBACK = ("127.0.0.0/8", "::1")
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


@dataclass(frozen=True)
class Proxy:
    """An authenticating proxy: the header in which it names the user, and its addresses."""

    user_header: str
    networks: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def of(
        cls, header: str | None, addresses: Sequence[str], names: Sequence[str]
    ) -> "Proxy | None":
        """From the options `--user-header`, `--trusted-proxy` and `--allow-host`."""
        if not header:
            if addresses:
                raise UsageError("--trusted-proxy needs --user-header")
            return None
        if not names:
            raise UsageError("--user-header needs --allow-host, with the proxy's public name")
        try:
            return cls(header, tuple(map(ip_network, addresses or LOOPBACK)))
        except ValueError as error:
            raise UsageError(f"--trusted-proxy: {error}") from None


@dataclass(frozen=True)
class Access:
    is_local: bool
    """The dashboard listens on loopback, and answers to no other name."""
    proxy: Proxy | None = None

    def analyst(self, request: Request) -> str | None:
        """The name of the user, or `None` if the user may only read."""
        if (proxy := self.proxy) is None:
            is_forwarded = any(name in request.headers for name in PROXY_HEADERS)
            return _local_user() if self.is_local and not is_forwarded else None
        names = request.headers.getlist(proxy.user_header)
        peer = request.client and ip_address(request.client.host)
        # Two values mean that the proxy has passed on one that the user sent.
        if len(names) != 1 or not (peer and any(peer in each for each in proxy.networks)):
            return None
        return display_text(names[0].encode("latin-1").decode(errors="replace").strip()) or None

    @property
    def why_no_analyst(self) -> str:
        if self.proxy is None:
            return (
                "This page is read-only, because other machines can reach it and it does not know "
                "who you are. Put an authenticating proxy in front of it, and give --user-header."
            )
        return (
            "This page is read-only, because no trusted proxy has named you in the header "
            f"{self.proxy.user_header}."
        )


def is_same_origin(request: Request) -> bool:
    """Browsers set both headers, and a page cannot change them. Other programs send neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    if (origin := request.headers.get("origin")) is None:
        return True
    return origin.partition("://")[2].lower() == request.headers.get("host", "").lower()


def _local_user() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        user = str(os.getuid())
    return f"{user}@{socket.gethostname()}"
