from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream_console.options.common import (
    json_option,
    model_option,
    rules_option,
    threshold_option,
)
from fraudstream_console.options.tables import history_option, table_options
from fraudstream_console.printing.terminal import progress, show_json
from fraudstream_console.running import show_log

if TYPE_CHECKING:
    from fraudstream.tables import Source


@click.command(epilog="Example: fraudstream evaluate creditcard.csv")
@table_options
@model_option("evaluate", "The model to measure, instead of the shipped one.")
@rules_option("A TOML file of rules, which decide together with the model.")
@history_option
@threshold_option
@json_option
def evaluate(
    source: "Source",
    history: "Source | None",
    model_file: Path | None,
    rules_file: Path | None,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Measure a model's quality on labelled transactions, and how far they have drifted.

    Rows of DATA that the model learnt from are left out, and so are rows whose windows are not
    yet full.
    """
    from fraudstream.model.scoring import OnnxModel
    from fraudstream.pipeline.rules.file import load_rules
    from fraudstream_console.printing.figures import show_description
    from fraudstream_trainer.evaluation.evaluate import evaluate_model

    show_log()
    model = OnnxModel.load(model_file, threshold)
    rules = load_rules(rules_file) if rules_file else None
    with progress("Scoring") as update:
        result = evaluate_model(model, source, update, history, rules)
    if as_json:
        show_json(result.to_dict())
    else:
        show_description(result.fields())
