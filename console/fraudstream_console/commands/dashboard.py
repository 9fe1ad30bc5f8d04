"""`fraudstream dashboard`"""

from typing import TYPE_CHECKING

import click

from fraudstream_console.options.kafka import kafka_options
from fraudstream_console.printing.terminal import say
from fraudstream_console.running import show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings


@click.command(epilog="Example: fraudstream dashboard --port 8050")
@click.option("--port", type=click.IntRange(1, 65535), default=8050, help="The page's port.")
@click.option(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where to listen. The page has no login: whoever reaches it sees the alerts.",
)
@click.option(
    "--allow-host",
    "names",
    multiple=True,
    metavar="NAME",
    help="Answer only to this name and to localhost, such as a proxy's. Repeatable.",
)
@click.option(
    "--user-header",
    metavar="HEADER",
    help="Trust this header of an authenticating proxy to name the user, who may then change "
    "cases. Without it, only a dashboard on loopback can change them.",
)
@click.option(
    "--trusted-proxy",
    "proxies",
    multiple=True,
    metavar="ADDRESS",
    help="The IP address or network of that proxy, if it is not on loopback. Repeatable.",
)
@kafka_options
def dashboard(
    settings: "KafkaSettings",
    port: int,
    host: str,
    names: tuple[str, ...],
    user_header: str | None,
    proxies: tuple[str, ...],
) -> None:
    """Serve a live page of the scorers, their alerts and how right they are.

    Analysts work the alerts there as cases. The cases and their verdicts are kept in Kafka.
    """
    from fraudstream_dashboard.web.access import Proxy
    from fraudstream_dashboard.web.server import serving

    proxy = Proxy.of(user_header, proxies, names)
    show_log()
    with stop_signal() as stop, serving(settings, host, port, names, proxy) as address:
        say(f"the dashboard is at {address}")
        stop.wait()
