from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream_console.options.common import json_option, model_option, threshold_option
from fraudstream_console.options.tables import table_options
from fraudstream_console.printing.tables import show_fields
from fraudstream_console.printing.terminal import progress, say, show_json

if TYPE_CHECKING:
    from fraudstream.tables import Source


@click.command(epilog="Example: fraudstream evaluate creditcard.csv")
@table_options
@model_option("evaluate", "The model to measure, instead of the shipped one.")
@threshold_option
@json_option
def evaluate(
    source: "Source", model_file: Path | None, threshold: float | None, as_json: bool
) -> None:
    """Measure a model's quality on labelled transactions, and how far they have drifted.

    Rows of DATA that the model learnt from are left out.
    """
    import msgspec

    from fraudstream.model.scoring import OnnxModel
    from fraudstream_console.printing.figures import drift_fields, figure_fields, model_fields
    from fraudstream_trainer.evaluation.evaluate import evaluate_model

    model = OnnxModel.load(model_file, threshold)
    with progress("Scoring") as update:
        result = evaluate_model(model, source, update)
    or_gap = " or which fall in a gap for its label delay" if model.card.history else ""
    say(
        f"Left out {result.learnt_rows_left_out:,} of {result.rows:,} rows, "
        f"which the model learnt from{or_gap}."
        if result.learnt_rows_left_out
        else f"The model learnt from none of these {result.rows:,} rows, so all of them count."
    )
    if as_json:
        show_json(
            {
                "model": {"name": model.card.name, "version": model.card.version},
                "threshold": model.card.threshold,
                "review_cost": model.card.review_cost,
                "rows": result.rows,
                "learnt_rows_left_out": result.learnt_rows_left_out,
                **result.figures,
                "drift": msgspec.to_builtins(result.drift),
            }
        )
    else:
        quality = figure_fields(result.figures) if result.figures else {}
        show_fields(model_fields(model.card) | quality | drift_fields(result.drift))
