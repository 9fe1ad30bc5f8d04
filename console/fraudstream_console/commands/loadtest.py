"""`fraudstream loadtest`"""

import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_console.loadtest.options import plan_options
from fraudstream_console.options.common import json_option, model_option, rules_option
from fraudstream_console.options.kafka import group_option, kafka_options
from fraudstream_console.options.tables import optional_table_options
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_console.running import live_progress, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream.tables import Source
    from fraudstream_console.loadtest.plan import LoadPlan
    from fraudstream_console.loadtest.result import LoadTestResult


@click.command(epilog="Example: fraudstream loadtest --rate 10000 --max-p99 250 --report load.html")
@plan_options
@click.option(
    "--format",
    "wire_format",
    type=click.Choice(["json", "avro"]),
    default="json",
    help="The format of the messages.",
)
@click.option("--workers", type=click.IntRange(1, 256), help="Scorers to start.  [default: 1]")
@model_option("loadtest", "The scorers' model; the shipped one unless given.")
@rules_option("The scorers' rules. The audit then expects their decisions.")
@group_option("loadtest", "The group of your own scorers.  [default: fraudstream-scorer]")
@click.option(
    "--report", type=click.Path(path_type=Path), metavar="FILE", help="Write an HTML page too."
)
@optional_table_options
@kafka_options
@json_option
def loadtest(
    settings: "KafkaSettings",
    source: "Source | None",
    plan: "LoadPlan",
    wire_format: str,
    workers: int | None,
    model_file: Path | None,
    rules_file: Path | None,
    group: str | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Measure throughput and latency on test topics, and audit the alerts.

    It sends the rows of DATA, or synthetic ones. Without --bootstrap or --kafka-config it starts
    a local Kafka. It makes its own topics and starts its own scorers, unless --topic and
    --alerts-topic name test topics that scorers of yours are reading. The default topics, and
    those in FRAUDSTREAM_* variables, are never written to.
    """
    from fraudstream.files import whole_file
    from fraudstream.model.scoring import OnnxModel
    from fraudstream.pipeline.rules.file import load_rules
    from fraudstream_console.loadtest.pool import read_pool
    from fraudstream_console.loadtest.run import LoadTest
    from fraudstream_console.loadtest.target import TargetOptions
    from fraudstream_console.loadtest.topics import TOPIC_FIELDS

    given = click.get_current_context().params
    named = {field: given[field] for field in TOPIC_FIELDS if given.get(field) is not None}
    options = TargetOptions(
        settings, named, group, workers, model_file, wire_format == "avro", rules_file
    )
    with ExitStack() as outputs:
        if report is not None:
            from fraudstream_console.loadtest.page import loadtest_page

            if source and source.path.resolve() == report.resolve():
                raise UsageError(f"--report {report} is the file to be sent: name another")
            page = outputs.enter_context(whole_file(report))
        model, run = OnnxModel.load(model_file), f"loadtest-{secrets.token_hex(6)}"
        rules = load_rules(rules_file) if rules_file else None
        with progress("preparing the rows"):
            pool = read_pool(source, model, wire_format, run, rules)
        plan.check(pool.message_bytes)
        data = "synthetic" if source is None else source.name
        say(f"load: {plan}; data: {data}, as {wire_format} of up to {pool.message_bytes} bytes")
        say(f"caps: {plan.caps}")
        with stop_signal() as stop, ExitStack() as stack:
            target = options.open(stack, run)
            test = LoadTest(stack, target, pool, plan, stop)
            with live_progress("load test", test.status):
                result = test.run()
        setup: dict[str, object] = {
            "data": data,
            "synthetic": source is None,
            "format": wire_format,
            "model": f"{model.card.name} {model.card.version}",
            **({"rules_version": rules.version} if rules else {}),
            "client": settings.client,
            "bootstrap": target.cluster.settings.bootstrap,
            "local_broker": options.local,
            "topic": target.cluster.settings.topic,
            "group": target.group,
            "workers": target.scorers and target.scorers.count,
            "cores": os.cpu_count(),
        }
        show(result, setup, as_json)
        if report is not None:
            page.write(loadtest_page(result, setup).encode())
    if failures := result.failures():
        raise FraudstreamError(f"the load test failed: {'; '.join(failures)}")


def show(result: "LoadTestResult", setup: dict[str, object], as_json: bool) -> None:
    from fraudstream_console.loadtest.table import result_lines

    if as_json:
        show_json(result.figures() | setup)
    else:
        print("\n".join(result_lines(result)), flush=True)
    for note in result.notes():
        say(f"note: {note}")
