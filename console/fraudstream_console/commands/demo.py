"""`fraudstream demo`"""

import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import UsageError
from fraudstream.tables import Source
from fraudstream_console.options.common import json_option, model_option
from fraudstream_console.options.tables import optional_table_options
from fraudstream_console.printing.alerts import HEADING, alert_line
from fraudstream_console.printing.tables import show_fields
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_console.running import live_progress, stop_signal

if TYPE_CHECKING:
    from fraudstream_console.demo.pipeline import DemoRun
    from fraudstream_console.demo.summary import Summary

CARD_FEED = (
    "this feed is synthetic: a month of payments with card testing, stolen cards and compromised "
    "merchants in it. The scorer starts with the three months before as history"
)
GET_THE_REAL_FILE = "for the real data: fraudstream data fetch && fraudstream demo creditcard.csv"


@click.command(epilog="Example: fraudstream demo creditcard.csv")
@optional_table_options
@model_option("demo", "The model; a shipped one unless given.")
@click.option(
    "--seconds", type=click.FloatRange(0.1, 600), default=30, help="How long the feed lasts."
)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Kafka's port; a free one unless given."
)
@click.option(
    "--client",
    type=click.Choice(["librdkafka", "kafka-python"]),
    default="librdkafka",
    envvar="FRAUDSTREAM_CLIENT",
)
@click.option("--stay", is_flag=True, help="Keep the dashboard and Kafka up after the feed.")
@json_option
def demo(
    source: Source | None,
    model_file: Path | None,
    seconds: float,
    port: int | None,
    client: str,
    stay: bool,
    as_json: bool,
) -> None:
    """Run a local Kafka, a replay, the scorer, a subscriber and the dashboard.

    Without DATA, the feed is synthetic. It has cards, merchants and devices, and is scored with
    history and example rules. With --model alone, it has the ULB file's columns.
    """
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream_console.broker import local_broker
    from fraudstream_console.demo.dashboard import optional_dashboard
    from fraudstream_console.demo.ground_truth import GroundTruth
    from fraudstream_console.demo.pipeline import DemoRun
    from fraudstream_console.demo.scenario import open_scenario
    from fraudstream_console.demo.summary import Summary

    if source is not None and source.is_pipe:
        raise UsageError("the demo reads its data twice: give a file, not a pipe")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    synthetic = source is None
    with ExitStack() as stack:
        with progress("preparing"):
            scenario = stack.enter_context(open_scenario(source, model_file, seconds))
        if synthetic:
            say(CARD_FEED if scenario.history else "this feed is synthetic")
        if scenario.rules:
            say(f"the example rules are in {scenario.rules}")
        with progress("reading the data"):
            truth = GroundTruth.read(scenario.source, scenario.model)
        rows = len(truth.learnt)
        broker = stack.enter_context(local_broker(port))
        say(f"Kafka is on {broker.bootstrap}; sending {rows:,} transactions in {seconds:g} s")
        settings = KafkaSettings.model_validate({"bootstrap": broker.bootstrap, "client": client})
        address = stack.enter_context(optional_dashboard(settings))
        outcomes = address is not None and truth.labels is not None
        pipeline = DemoRun(settings, scenario, rows / seconds, outcomes=outcomes)
        alerted, latencies = show_alerts(pipeline, rows)

        sent, totals = pipeline.replay.progress.acknowledged, pipeline.scorer.status().totals
        summary = Summary(
            data="synthetic" if synthetic else scenario.source.name,
            synthetic=synthetic,
            transactions=totals.transactions,
            dead_letters=totals.dead_letters,
            learnt_rows=int(truth.learnt[:sent].sum()),
            quality=truth.evaluate(alerted, sent),
            seconds=pipeline.seconds,
            latencies=latencies,
        )
        show_summary(summary, as_json)
        if stay:
            with stop_signal() as stop:
                say(f"{address or broker.bootstrap} stays up until Ctrl-C")
                stop.wait()
        elif address:
            say("the dashboard ends with the demo; --stay keeps it up")


def show_summary(summary: "Summary", as_json: bool) -> None:
    say("")
    if as_json:
        show_json(summary.figures())
    else:
        show_fields(summary.lines())
    if summary.synthetic:
        say("")
        say(f"these figures come from synthetic data; {GET_THE_REAL_FILE}")


def show_alerts(pipeline: "DemoRun", rows: int) -> tuple[set[str], list[float]]:
    """Run the pipeline. Returns the ids that were alerted on, and each alert's latency."""
    alerted: set[str] = set()
    latencies: list[float] = []

    def status() -> tuple[float, str]:
        scored = pipeline.scorer.status().totals.transactions
        return scored / rows, f"{scored:,} scored, {len(latencies):,} alerts"

    say(HEADING)
    with stop_signal() as stop, live_progress("streaming", status):
        for alert in pipeline.alerts(stop):
            latencies.append(time.time() - alert.produced_at.timestamp())
            alerted.add(alert.transaction_id)
            say(alert_line(alert))
    return alerted, latencies
