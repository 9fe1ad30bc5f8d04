"""`fraudstream export`"""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fraudstream.errors import UsageError
from fraudstream.tables.source import STANDARD_STREAM
from fraudstream_console.options.common import (
    json_option,
    label_delay_option,
    model_option,
    role_options,
)
from fraudstream_console.options.kafka import kafka_options
from fraudstream_console.options.mapping import mapping_option
from fraudstream_console.options.registry import schema_registry_option
from fraudstream_console.options.time_range import time_range_options
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import live_progress, show_log

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings


@click.command(epilog="Example: fraudstream export --model cards.onnx --out live.parquet")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FILE",
    help="CSV, or .gz or .parquet by its suffix; - is standard output.",
)
@model_option(
    "export", "The scorer's model. It says which fields are the time, the id and the card."
)
@time_range_options("Begin with the transactions of this time.")
@click.option(
    "--run",
    "runs",
    metavar="NAME",
    multiple=True,
    help="A replay to export, or '' for the live feed.  [default: the live feed, or else all]",
)
@label_delay_option(
    "Without an outcome, a transaction is genuine after this time.  [default: the model's, or 7d]"
)
@role_options
@mapping_option
@schema_registry_option
@kafka_options
@json_option
def export(
    settings: "KafkaSettings", out: Path, model_file: Path | None, as_json: bool, **options: Any
) -> None:
    """Write the topic's transactions with their outcomes, as a table that train takes.

    Each transaction appears once, in time order. A label that is not yet due is empty.
    """
    if as_json and out == STANDARD_STREAM:
        raise UsageError("--json and --out - both need standard output: give --out a file")

    from fraudstream.kafka.kafka_python.cluster import Cluster
    from fraudstream.model.scoring import OnnxModel
    from fraudstream_consumer.export.exporter import Exporter, ExportOptions

    show_log()
    card = OnnxModel.load(model_file).card if model_file else None
    with closing(Cluster(settings)) as cluster:
        exporter = Exporter(cluster, card, ExportOptions(**options))

        def status() -> tuple[None, str]:
            return None, f"{exporter.messages_read:,} read, {exporter.counts.rows:,} written"

        with live_progress("exporting", status):
            counts = exporter.run(out)
    if as_json:
        show_json({**asdict(counts), "out": str(out)})
    else:
        say(
            f"Wrote {counts.rows:,} transactions: {counts.frauds:,} are frauds, and "
            f"{counts.unlabelled:,} have no label yet. Left out {counts.repeats:,} repeats."
        )
