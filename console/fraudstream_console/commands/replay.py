"""`fraudstream replay`"""

import math
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_console.options.common import (
    json_option,
    label_delay_option,
    model_option,
    rules_option,
)
from fraudstream_console.options.kafka import kafka_options
from fraudstream_console.options.registry import schema_registry_option
from fraudstream_console.options.tables import table_options
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import live_progress, same_command, show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream.tables import Source
    from fraudstream_producer.replay import Replay

COUNT = click.IntRange(min=1)


def parse_pace(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    try:
        number = math.inf if text == "max" else float(text)
    except ValueError:
        number = math.nan
    if not number > 0:
        raise click.BadParameter("give a number above 0, or max")
    return number


@click.command(epilog="Example: fraudstream replay creditcard.csv --rate 10000")
@table_options
@click.option(
    "--speed",
    metavar="X|max",
    callback=parse_pace,
    help="Play the file X times as fast as it happened.  [default: 1]",
)
@click.option("--rate", metavar="N", callback=parse_pace, help="Send N rows a second instead.")
@click.option(
    "--start-row",
    type=COUNT,
    default=1,
    metavar="N",
    help="The first data row to send, counted in time order.",
)
@click.option("--limit", type=COUNT, metavar="N", help="Send at most N rows.")
@click.option("--loop", is_flag=True, help="Repeat the file, with new ids and later times.")
@click.option("--start-lap", type=COUNT, default=1, metavar="N", help="The lap to begin with.")
@click.option(
    "--run", metavar="NAME", help="Stamped on every message; '' for none.  [default: a new name]"
)
@click.option(
    "--format",
    "wire_format",
    type=click.Choice(["json", "avro"]),
    help="The format of the messages.  [default: json, or avro with --schema-registry]",
)
@label_delay_option(
    "Publish each label as an outcome this long after its row, like 2h or 7d.  "
    "[default: that of a --model with history]"
)
@click.option(
    "--already-sent",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="When resuming: of the first N rows, send only the outcomes.",
)
@model_option("replay", "Take the column roles from this model, and send only what it needs.")
@rules_option("With --model, also send the columns that these rules read.")
@schema_registry_option
@kafka_options
@json_option
def replay(
    source: "Source",
    settings: "KafkaSettings",
    speed: float | None,
    rate: float | None,
    start_row: int,
    limit: int | None,
    loop: bool,
    start_lap: int,
    run: str | None,
    wire_format: str | None,
    schema_registry: str | None,
    label_delay: float | None,
    already_sent: int,
    model_file: Path | None,
    rules_file: Path | None,
    as_json: bool,
) -> None:
    """Send a file of transactions to Kafka as a live feed."""
    if speed is not None and rate is not None:
        raise UsageError("--speed and --rate both set the pace: give one")

    from fraudstream_producer.feed import Feed, FeedPosition, Selection
    from fraudstream_producer.replay import Replay

    show_log()
    card = rules = None
    if model_file is not None:
        from fraudstream.model.scoring import OnnxModel

        card = OnnxModel.load(model_file).card
        if rules_file is not None:
            from fraudstream.pipeline.rules.file import load_rules
            from fraudstream.pipeline.rules.rule_set import RuleSet

            rules = RuleSet(load_rules(rules_file), card)
    run = secrets.token_hex(4) if run is None else run
    feed = Feed(source, card, Selection(FeedPosition(start_row, start_lap), limit, loop), rules)
    replayer = Replay(
        settings,
        feed,
        run,
        speed=speed or 1.0,
        rate=rate,
        wire_format=wire_format or ("avro" if schema_registry else "json"),
        schema_registry=schema_registry,
        label_delay=label_delay,
        already_sent=already_sent,
    )
    progress = replayer.progress

    def announce() -> None:
        say(f"replaying to topic {settings.topic} " + (f"as run {run}" if run else "without a run"))
        if source.mapping:
            say("the messages hold the mapped transactions, so score them without --mapping")
        if (seconds := replayer.duration()) is not None:
            say(
                f"at speed {speed or 1:g}, {'each lap' if loop else 'the replay'} takes "
                f"{format_duration(seconds)}; to go faster, give {faster_options(speed or 1)}"
            )

    def status() -> tuple[float | None, str]:
        return progress.fraction, f"{progress.acknowledged:,} rows, {progress.rate:,.0f} a second"

    try:
        with stop_signal() as stop, live_progress("replaying", status):
            replayer.run(stop, announce)
    except FraudstreamError as error:
        if not progress.seconds:
            raise
        again = progress.acknowledged - progress.contiguous
        raise FraudstreamError(
            f"{error}; {progress.acknowledged:,} rows were acknowledged"
            + (f", {again:,} of them after the first that failed" if again else "")
            + f"; resume with: {resume_command(replayer, run, limit)}"
        ) from error

    resume = None if replayer.complete else resume_command(replayer, run, limit)
    if as_json:
        show_json(
            {
                "run": run,
                "topic": settings.topic,
                "sent": progress.acknowledged,
                "outcomes": replayer.outcomes,
                "seconds": round(progress.seconds, 3),
                "rate": round(progress.rate, 1),
                "resume": resume,
            }
        )
    outcomes = "" if replayer.label_delay is None else f" and {replayer.outcomes:,} outcomes"
    say(f"sent {progress.acknowledged:,} rows{outcomes} in {format_duration(progress.seconds)}")
    if resume:
        say(f"the replay was stopped before its end; resume with: {resume}")


def faster_options(speed: float) -> str:
    """
    >>> faster_options(1), faster_options(3600)
    ('--speed 3600, --speed max or --rate 10000', 'a higher --speed, or --speed max')
    """
    if speed < 3600:
        return "--speed 3600, --speed max or --rate 10000"
    return "a higher --speed, or --speed max"


def resume_command(replayer: "Replay", run: str, limit: int | None) -> str:
    (row, lap), rows_before, already_sent = replayer.resume_point()
    more = ["--run", run, "--start-row", str(row)]
    if lap > 1:
        more += ["--start-lap", str(lap)]
    if limit is not None:
        more += ["--limit", str(limit - rows_before)]
    if already_sent:
        more += ["--already-sent", str(already_sent)]
    renewed = ("--run", "--start-row", "--start-lap", "--limit", "--already-sent")
    return same_command(*more, without=renewed)


def format_duration(seconds: float) -> str:
    """
    >>> format_duration(2.34), format_duration(600), format_duration(172_792)
    ('2.3 s', '10.0 minutes', '48.0 hours')
    """
    for unit, length, least in (("days", 86_400, 3), ("hours", 3600, 2), ("minutes", 60, 2)):
        if seconds >= least * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s"
