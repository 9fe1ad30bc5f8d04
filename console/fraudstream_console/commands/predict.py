"""`fraudstream predict`"""

from pathlib import Path

import click

from fraudstream.errors import UsageError
from fraudstream.tables.source import STANDARD_STREAM, Source
from fraudstream_console.options.common import (
    column_names,
    json_option,
    model_option,
    rules_option,
    threshold_option,
)
from fraudstream_console.options.tables import history_option, table_options
from fraudstream_console.printing.terminal import progress, say, show_json


@click.command(epilog="Example: fraudstream predict creditcard.csv --out scores.csv --keep Amount")
@table_options
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    metavar="FILE",
    help="CSV, or .gz or .parquet by its suffix; - is standard output.",
)
@model_option("predict", "The model; the shipped one unless given.")
@rules_option("A TOML file of rules. The output gains the columns action and rules.")
@history_option
@threshold_option
@click.option("--keep", metavar="COLUMNS", multiple=True, help="Copy these columns to the output.")
@click.option("--reasons", is_flag=True, help="Add the inputs that raised each alert's score.")
@click.option(
    "--all-reasons", is_flag=True, help="Like --reasons, but also for the rows that do not alert."
)
@json_option
def predict(
    source: Source,
    history: Source | None,
    out: Path,
    model_file: Path | None,
    rules_file: Path | None,
    threshold: float | None,
    keep: tuple[str, ...],
    reasons: bool,
    all_reasons: bool,
    as_json: bool,
) -> None:
    """Score a file without Kafka: id, score and alert for each row, in order."""
    if as_json and out == STANDARD_STREAM:
        raise UsageError("--json and --out - both need standard output: give --out a file")

    from fraudstream.model.scoring import OnnxModel
    from fraudstream.pipeline.prediction import predict_file

    model = OnnxModel.load(model_file, threshold)
    rules = None
    if rules_file:
        from fraudstream.pipeline.rules.file import load_rules

        rules = load_rules(rules_file)
    with progress("scoring") as update:
        done = predict_file(
            model,
            source,
            out,
            keep=column_names(keep),
            reasons=reasons,
            all_reasons=all_reasons,
            history=history,
            rules=rules,
            progress=update,
        )
    if as_json:
        of_history = {
            "repeated_rows": done.repeats,
            "incomplete_rows": done.incomplete,
            "held_back_alerts": done.held_back,
        }
        counts = {"rows": done.rows, "alerts": done.alerts} | (
            of_history if model.card.history else {}
        )
        show_json({**counts, "out": str(out)})
    else:
        say(f"{done.rows:,} rows scored, {done.alerts:,} alerts")
