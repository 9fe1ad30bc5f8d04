"""The demo's dashboard, if its extra is installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.broker.ports import LOOPBACK
from fraudstream_console.printing.terminal import say


@contextmanager
def optional_dashboard(settings: KafkaSettings) -> Iterator[str | None]:
    """Yields its address, or `None` without the extra."""
    if not all(map(find_spec, ("plotly", "starlette", "uvicorn"))):
        say("to see the live dashboard too, install the 'dashboard' extra")
        yield None
        return

    from fraudstream_dashboard.web.server import serving

    with serving(settings, LOOPBACK, 0) as address:
        say(f"the dashboard is at {address}")
        yield address
