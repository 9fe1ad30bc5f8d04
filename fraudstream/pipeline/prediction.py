"""Scores a table offline, with the model, the decisions and the reasons of the stream."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_column, to_numpy
from fraudstream.batch.batch import Texts
from fraudstream.errors import UsageError
from fraudstream.messages.alert import Reason, value_text
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import BatchResult, Pipeline
from fraudstream.pipeline.tables import score_table
from fraudstream.tables import Source, Table
from fraudstream.tables.writing import table_writer

if TYPE_CHECKING:
    from fraudstream.pipeline.rules.file import RulesFile

log = logging.getLogger(__name__)


@dataclass
class PredictionTotals:
    rows: int = 0
    alerts: int = 0
    repeats: int = 0
    incomplete: int = 0
    """The rows that were scored before their windows were full."""
    held_back: int = 0
    """Those of them that would have alerted at the usual threshold, and did not."""


@dataclass(frozen=True)
class Predictions:
    """The predictions for one batch of a table."""

    columns: pa.Table
    row_numbers: NDArray[np.int64]
    """Counted from 1. Rows that were skipped are absent."""
    fraction_read: float | None
    repeats: int
    incomplete: int
    held_back: int


def predictions(
    model: OnnxModel,
    source: Source,
    *,
    keep: Sequence[str] = (),
    reasons: bool = False,
    all_reasons: bool = False,
    history: Source | None = None,
    rules: "RulesFile | None" = None,
) -> Iterator[Predictions]:
    """Yield `id`, `score`, `alert`, the `keep` columns and the reasons, a batch at a time.

    With `rules`, the columns `action` and `rules` follow `alert`. `reasons` explains the alerts,
    and `all_reasons` explains every row.
    """
    reasons = reasons or all_reasons
    pipeline = Pipeline(model, rules)
    repeats = incomplete = held_back = 0
    with score_table(pipeline, source, keep, labels=False, history=history) as (table, results):
        kept = _kept_names(table, ["reasons"] * reasons + ["action", "rules"] * bool(rules))
        for result in results:
            columns = {
                "id": result.batch.positions if table.roles.id is None else result.batch.ids,
                "score": result.scores,
                "alert": result.alerts.astype(np.int8),
            }
            if decided := result.decisions.rules:
                columns |= {"action": decided.action_names, "rules": decided.fired_names()}
            columns |= table.as_written(result.batch, kept)
            if reasons:
                columns["reasons"] = _reasons(pipeline, result, all_reasons)
            arrays = list(map(from_column, columns.values()))
            arrays[0] = arrays[0].cast(pa.string())  # Arrow spells row numbers quickest.
            part = pa.Table.from_arrays(arrays, list(columns))
            flags = result.repeats, result.incomplete, result.decisions.held_back
            counts = [int(each.sum()) for each in flags]
            repeats, incomplete = repeats + counts[0], incomplete + counts[1]
            held_back += counts[2]
            yield Predictions(part, result.batch.positions, table.fraction_read(), *counts)
    if repeats:
        log.warning("%s rows repeat an earlier transaction, and raise no alert.", f"{repeats:,}")
    if incomplete:
        log.warning(
            "%s rows were scored before their windows were full, so their scores are less "
            "reliable. Give the transactions before them with --history (history= in Python).",
            f"{incomplete:,}",
        )
    if held_back:
        log.warning(
            "%s alerts were held back, because the threshold is higher until the windows are full.",
            f"{held_back:,}",
        )


def predict_file(
    model: OnnxModel,
    source: Source,
    out: Path,
    *,
    keep: Sequence[str] = (),
    reasons: bool = False,
    all_reasons: bool = False,
    history: Source | None = None,
    rules: "RulesFile | None" = None,
    progress: Callable[[float | None, str], None] = lambda fraction, detail: None,
) -> PredictionTotals:
    """Write the predictions to `out`, whole or not at all."""
    for read, what in ((source, "the file to be scored"), (history, "the history")):
        if read and out.is_file() and read.path.is_file() and out.samefile(read.path):
            raise UsageError(f"--out {out} is {what}: name another")
    totals = PredictionTotals()
    with table_writer(out) as write:
        parts = predictions(
            model,
            source,
            keep=keep,
            reasons=reasons,
            all_reasons=all_reasons,
            history=history,
            rules=rules,
        )
        for part in parts:
            write(part.columns)
            totals.rows += len(part.columns)
            totals.repeats += part.repeats
            totals.incomplete += part.incomplete
            totals.held_back += part.held_back
            totals.alerts += int(to_numpy(part.columns["alert"]).sum())
            progress(part.fraction_read, f"{totals.rows:,} rows, {totals.alerts:,} alerts")
    return totals


def _kept_names(table: Table, added: list[str]) -> list[str]:
    kept = [name for name in table.kept if not name == table.roles.id == "id"]
    for name in {"id", "score", "alert", *added}.intersection(kept):
        raise UsageError(
            f"--keep {name} would repeat a column of the output: rename it in the file"
        )
    return kept


def _reasons(pipeline: Pipeline, result: BatchResult, of_all: bool) -> Texts:
    cells, rows = np.full(len(result.scores), "", object), np.flatnonzero(result.alerts | of_all)
    for row, explanation in zip(rows, pipeline.explain(result[rows]), strict=True):
        cells[row] = " | ".join(map(_reason_text, explanation.reasons))
    return cells


def _reason_text(reason: Reason) -> str:
    typical = "" if reason.typical is None else f", typical {value_text(reason.typical)}"
    return f"{reason.wording} ({reason.contribution:+.2f}{typical})"
