from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import UsageError
from fraudstream_console.options.common import json_option
from fraudstream_console.options.tables import table_options
from fraudstream_console.options.training import Plan, prepare, training_options
from fraudstream_console.printing.tables import show_table
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_trainer.models import MODELS

if TYPE_CHECKING:
    from collections.abc import Iterator

    from fraudstream.tables.source import BadRow, Source
    from fraudstream_trainer.data.splits import Split
    from fraudstream_trainer.evaluation.comparison import (
        BlockEvaluation,
        ComparedModel,
        Comparison,
        TrainingFailure,
    )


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
def compare(source: "Source", out: Path, models: str | None, plan: Plan, as_json: bool) -> None:
    """Train the models on one split, rank them, and write a report.

    The ranking goes by average precision on the validation rows; test figures are only shown.
    """
    names = _model_names(models)
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file: name a folder")

    from fraudstream.files import whole_file
    from fraudstream_trainer.evaluation.comparison import Comparison
    from fraudstream_trainer.evaluation.report.comparison_page import comparison_page

    split, skipped_rows = _prepare_counting_skips(source, plan)
    report = out / "report.html"
    with whole_file(report) as file:  # opened first, so that a bad --out costs no training
        comparison = Comparison.of(split, _train_each(names, split, plan, out))
        with progress("Drawing the report"):
            file.write(comparison_page(comparison, skipped_rows).encode(errors="replace"))

    if as_json:
        show_json({"report": str(report), **_result(comparison)})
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
        if name not in MODELS:
            raise UsageError(f"--models names no model '{name}': choose from {', '.join(MODELS)}")
    return names


def _prepare_counting_skips(source: "Source", plan: Plan) -> "tuple[Split, int]":
    lines = set()

    def count(row: "BadRow") -> None:
        lines.add(row.line)
        if source.on_skip is not None:
            source.on_skip(row)

    return prepare(replace(source, on_skip=count), plan), len(lines)


def _train_each(
    names: list[str], split: "Split", plan: Plan, out: Path
) -> "Iterator[ComparedModel | TrainingFailure]":
    from fraudstream_trainer.evaluation.comparison import TrainingFailure, train_and_measure

    for count, name in enumerate(names, 1):
        title = f"[{count}/{len(names)}] {name}"
        with progress(title) as update:
            result = train_and_measure(split, name, plan.seed, plan.policy, out, update)
        if isinstance(result, TrainingFailure):
            say(f"{title} failed: {result.cause}")
        else:
            seconds = result.training_seconds
            say(f"{title}: validation AP {result.validation_ap:.3f}, trained in {seconds:,.1f} s")
        yield result


def _result(comparison: "Comparison") -> dict[str, object]:
    return {
        "winner": comparison.winner.name,
        "command": comparison.winner.stream_command,
        "split": comparison.split.method,
        "models": [
            {
                "out": str(entry.path),
                **entry.card.model_dump(include={"name", "version", "threshold", "review_cost"}),
                "training_seconds": entry.training_seconds,
                "microseconds_a_row": entry.microseconds_per_row,
                **{
                    block: {**evaluation.figures, "intervals": evaluation.intervals}
                    for block, evaluation in entry.evaluations.items()
                },
            }
            for entry in comparison.entries
        ],
        "failed": {failure.name: failure.cause for failure in comparison.failures},
    }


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
