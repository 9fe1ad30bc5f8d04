"""Runs the Kafka readers and the web server on background threads."""

import ipaddress
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.reading.readers import KafkaReaders
from fraudstream_dashboard.state.store import DashboardStore
from fraudstream_dashboard.web.access import Access, Proxy
from fraudstream_dashboard.web.application import HEADERS, application


@contextmanager
def serving(
    settings: KafkaSettings,
    host: str,
    port: int,
    names: Sequence[str] = (),
    proxy: Proxy | None = None,
) -> Iterator[str]:
    """Yields the page's address. Port 0 takes a free one. Kafka need not be up."""
    if any("*" in name for name in names):
        raise UsageError("--allow-host: give each name in full, without *")
    store = DashboardStore(settings.topic)
    readers = KafkaReaders(settings, store)
    with _listen(host, port) as listener, readers.reading():
        address, port = listener.getsockname()[:2]
        access = Access(ipaddress.ip_address(address).is_loopback and not names, proxy)
        config = uvicorn.Config(
            application(store, readers, allowed_hosts(address, host, names), access),
            headers=HEADERS,
            proxy_headers=False,  # Otherwise a header could replace the address of the proxy.
            server_header=False,
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://{_in_url(host)}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def allowed_hosts(address: str, host: str, names: Sequence[str]) -> list[str]:
    """On loopback, other host names are refused, which prevents DNS rebinding.

    >>> allowed_hosts("0.0.0.0", "0.0.0.0", []), "*" in allowed_hosts("::1", "localhost", [])
    (['*'], False)
    """
    if not (names or ipaddress.ip_address(address).is_loopback):
        return ["*"]
    return [_in_url(name).lower() for name in ("localhost", "127.0.0.1", "::1", host, *names)]


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # To a socket, that would mean every address.
        raise UsageError("--host: give an address")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise FraudstreamError(
            f"cannot listen on port {port} of {host}: {cause}; choose another --port or --host"
        ) from error
