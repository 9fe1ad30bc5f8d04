"""`fraudstream broker`"""

import signal
from contextlib import suppress
from pathlib import Path

import click

from fraudstream_console.printing.terminal import say


@click.command(epilog="Example: fraudstream broker --port 9092 --dir ~/kafka")
@click.option(
    "--port", type=click.IntRange(1, 65535), default=9092, metavar="P", help="The clients' port."
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="D",
    help="Keep the topics here across restarts. Without it they are removed on exit.",
)
def broker(port: int, directory: Path | None) -> None:
    """Run a local Apache Kafka on loopback, until Ctrl-C."""
    from fraudstream_console.broker import local_broker

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), local_broker(port, directory) as kafka:
        data = f"is kept in {directory}" if directory else "is removed on exit"
        say(f"Kafka is ready on localhost:{port}; its data {data}. Ctrl-C stops it.")
        kafka.watch()
    say("Kafka has stopped.")
