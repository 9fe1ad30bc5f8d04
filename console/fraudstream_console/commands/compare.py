from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import UsageError
from fraudstream_console.commands.train import read_split
from fraudstream_console.options.common import json_option
from fraudstream_console.options.tables import table_options
from fraudstream_console.options.training import training_options
from fraudstream_console.printing.tables import show_table
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_trainer.models import MODELS, require_known

if TYPE_CHECKING:
    from fraudstream.tables.source import BadRow, Source
    from fraudstream_trainer.data.splits import Split
    from fraudstream_trainer.evaluation.comparison import (
        BlockEvaluation,
        Comparison,
    )
    from fraudstream_trainer.preparation import TrainingOptions


@click.command(
    epilog="Example: fraudstream compare creditcard.csv --out compared --models logistic,lightgbm"
)
@table_options
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder for report.html and each NAME.onnx.",
)
@click.option(
    "--models",
    metavar="A,B",
    help=f"Which to train, of {', '.join(MODELS)}.  [default: all]",
)
@training_options
@json_option
def compare(
    source: "Source", out: Path, models: str | None, training: "TrainingOptions", as_json: bool
) -> None:
    """Train the models on one split, rank them, and write a report.

    The ranking goes by average precision on the validation rows; test figures are only shown.
    """
    names = _model_names(models)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file: name a folder")

    from fraudstream.files import whole_file
    from fraudstream_trainer.evaluation.comparison import compare_models
    from fraudstream_trainer.evaluation.report.comparison_page import comparison_page

    split, skipped_rows = _prepare_counting_skips(source, training)
    report = out / "report.html"
    with whole_file(report) as file:  # opened first, so that a bad --out costs no training
        comparison = compare_models(split, names, training, out, progress)
        with progress("Drawing the report"):
            file.write(comparison_page(comparison, skipped_rows).encode(errors="replace"))

    if as_json:
        show_json({"report": str(report), **comparison.to_dict()})
    else:
        show_table(_leaderboard(comparison))
    winner = comparison.winner
    say(f"Wrote {report}.")
    say(f"{winner.name} won on validation. Stream it with: {winner.stream_command}")


def _model_names(models: str | None) -> list[str]:
    if models is None:
        return list(MODELS)
    names = list(dict.fromkeys(name.strip() for name in models.split(",")))
    for name in names:
        require_known(name, "--models")
    return names


def _prepare_counting_skips(source: "Source", training: "TrainingOptions") -> "tuple[Split, int]":
    lines = set()

    def count(row: "BadRow") -> None:
        lines.add(row.line)
        if source.on_skip is not None:
            source.on_skip(row)

    return read_split(replace(source, on_skip=count), training), len(lines)


def _leaderboard(comparison: "Comparison") -> list[tuple[str, ...]]:
    """Two heading lines, the first of which names each column's block; then a line a model."""
    from fraudstream.reports.page import number

    entries = comparison.entries
    columns = [["", "model", *(entry.name for entry in entries)]]
    for block in comparison.winner.evaluations:
        evaluations = [entry.evaluations[block] for entry in entries]
        columns.append([block, "AP (95% interval)", *map(_average_precision, evaluations)])
    for key, title in (("roc_auc", "ROC-AUC"), ("precision", "precision"), ("recall", "recall")):
        columns.append([block, title, *(number(each.figures[key], ".3f") for each in evaluations)])
    columns.append(["", "µs a row", *(f"{entry.microseconds_per_row:8,.2f}" for entry in entries)])

    failed = [(failure.name, "failed") for failure in comparison.failures]
    return [*zip(*columns, strict=True), *failed]


def _average_precision(evaluation: "BlockEvaluation") -> str:
    low, high = evaluation.intervals["average_precision"]
    return f"{evaluation.sweep.average_precision():.3f} ({low:.2f}-{high:.2f})"
