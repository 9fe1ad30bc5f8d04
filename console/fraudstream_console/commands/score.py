"""`fraudstream score`"""

import gc
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fraudstream.errors import FraudstreamError
from fraudstream_console.options.common import (
    json_option,
    log_format_option,
    model_option,
    rules_option,
    threshold_option,
)
from fraudstream_console.options.kafka import group_option, kafka_options, skip_deleted_option
from fraudstream_console.options.mapping import mapping_option
from fraudstream_console.options.registry import schema_registry_option
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import live_progress, same_command, show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream.tables import Source
    from fraudstream_consumer.reloading.file_watcher import AcceptedFiles
    from fraudstream_consumer.scorer import ScoreOptions, Scorer
    from fraudstream_consumer.telemetry.status import Status


def parse_start(context: click.Context, parameter: click.Parameter, text: str) -> str | datetime:
    if text in ("earliest", "latest"):
        return text
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("give earliest, latest or a time like 2026-05-01T09:30") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def parse_history(
    context: click.Context, parameter: click.Parameter, path: Path | None
) -> "Source | None":
    if path is None:
        return None

    from fraudstream.tables import Source

    return Source(path)


@click.command(epilog="Example: fraudstream score --until-caught-up")
@model_option("score", "The model; the shipped one unless given. Replace the file to change it.")
@threshold_option
@rules_option("A TOML file of rules. Save it, or one of its lists, to change them.")
@mapping_option
@group_option("score", "Scorers in one group share the partitions.", "fraudstream-scorer")
@click.option(
    "--start",
    default="earliest",
    metavar="earliest|latest|TIME",
    callback=parse_start,
    help="Where a new group begins. TIME is ISO 8601, in UTC unless it says otherwise.",
)
@click.option(
    "--history",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    callback=parse_history,
    help="Earlier transactions, which fill the windows and raise no alert. It is loaded once.",
)
@click.option("--until-caught-up", is_flag=True, help="Stop once what is there now is scored.")
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    metavar="N",
    help="Processes to score with.",
)
@click.option(
    "--shadow",
    is_flag=True,
    help="Run a challenger: its group, alerts topic and dead-letter topic end in -shadow.",
)
@skip_deleted_option
@click.option(
    "--divert-mismatched",
    is_flag=True,
    help="Dead-letter any number of messages that lack the model's columns.",
)
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics and /healthz.")
@click.option("--metrics-host", default="127.0.0.1", metavar="ADDRESS", help="Where to serve them.")
@log_format_option
@schema_registry_option
@kafka_options
@json_option
def score(
    settings: "KafkaSettings",
    model_file: Path | None,
    threshold: float | None,
    rules_file: Path | None,
    workers: int,
    metrics_port: int | None,
    metrics_host: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Score the transactions topic and publish alerts, exactly once."""
    with ExitStack() as stack:
        stop = stack.enter_context(stop_signal())

        from fraudstream.kafka.interface import OffsetsGone
        from fraudstream_consumer.scorer import ScoreOptions
        from fraudstream_consumer.telemetry.feed_checks import WrongFeed, batch_run_problem
        from fraudstream_consumer.workers import Workers

        make = partial(
            make_scorer, settings, model_file, threshold, rules_file, ScoreOptions(**options)
        )
        scorer: Scorer | Workers
        if workers == 1:
            scorer = make({})
        else:
            show_log()
            warn_of_idle_workers(settings, workers)
            scorer = Workers(workers, make)
        if metrics_port is not None:
            from fraudstream_consumer.telemetry.metrics import serve_metrics

            stack.enter_context(serve_metrics(scorer.status, metrics_host, metrics_port))
        stack.enter_context(live_progress("scoring", lambda: (None, describe(scorer.status()))))
        started = time.monotonic()
        try:
            scorer.run(stop)
        except OffsetsGone as error:
            raise FraudstreamError(
                f"transactions on topic {settings.topic} were deleted before group "
                f"{options['group']} scored them ({error}); to go on from the oldest one left, "
                f"run once: {same_command('--skip-deleted')}"
            ) from error
        except WrongFeed as error:
            raise FraudstreamError(
                f"{error}; to dead-letter them and go on: {same_command('--divert-mismatched')}"
            ) from error
    status = scorer.status()
    totals = status.totals
    if as_json:
        names = ["transactions", "alerts", "dead_letters", *["filtered"] * bool(options["mapping"])]
        counts = {name: getattr(totals, name) for name in names}
        show_json(counts | {"seconds": round(time.monotonic() - started, 3)})
    else:
        say(describe(status.counts_only()))
    problem = batch_run_problem(
        status.feed_problems,
        totals.transactions,
        totals.causes,
        divert_mismatched=options["divert_mismatched"],
    )
    if problem and options["until_caught_up"]:
        raise FraudstreamError(f"on topic {settings.topic}, {problem}")


def make_scorer(
    settings: "KafkaSettings",
    model_file: Path | None,
    threshold: float | None,
    rules_file: Path | None,
    options: "ScoreOptions",
    accepted: "AcceptedFiles",
) -> "Scorer":
    """Runs in the process that is to score."""
    from fraudstream.model.scoring import OnnxModel
    from fraudstream_consumer.reloading.file_watcher import ModelWatcher
    from fraudstream_consumer.scorer import Scorer

    show_log()
    model_watcher = rules_watcher = None
    if model_file is not None:
        model_watcher = ModelWatcher(model_file, threshold, accepted.get(ModelWatcher.subject))
    if rules_file is not None:
        from fraudstream_consumer.reloading.rules_watcher import RulesWatcher

        rules_watcher = RulesWatcher(rules_file, accepted.get(RulesWatcher.subject))
    model = model_watcher.first if model_watcher else OnnxModel.load(None, threshold)
    scorer = Scorer(settings, model, options, model_watcher, rules_watcher)
    # Messages hold no reference cycles, and frequent garbage collection costs a tenth of the time.
    gc.freeze()
    gc.set_threshold(100_000)
    return scorer


def warn_of_idle_workers(settings: "KafkaSettings", workers: int) -> None:
    from fraudstream.kafka.kafka_python.cluster import Cluster

    with closing(Cluster(settings)) as cluster:
        # A missing topic is left to the workers: its settings depend on their model.
        exists = cluster.has_topic(settings.topic)
        partitions = cluster.partition_count(settings.topic) if exists else settings.partitions
    if workers > partitions:
        say(
            f"{workers} workers outnumber the {partitions} partitions of topic {settings.topic}: "
            f"{workers - partitions} will only stand by"
        )


def describe(status: "Status") -> str:
    totals, lag = status.totals, f", lag {sum(status.lag.values()):,}" if status.lag else ""
    filtered = f", {totals.filtered:,} other events skipped" if totals.filtered else ""
    return (
        f"{totals.transactions:,} scored, {totals.alerts:,} alerts, "
        f"{totals.dead_letters:,} dead letters{filtered}{lag}"
    )
