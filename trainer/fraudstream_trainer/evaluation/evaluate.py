"""Judges models and rules on a labelled table, on the rows that are fair to all of them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from fraudstream.batch.batch import UNKNOWN_LABEL
from fraudstream.batch.time_range import TimeRange
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.rules.file import RulesFile
from fraudstream.pipeline.rules.results import Flags
from fraudstream.tables import Source
from fraudstream_trainer.data.early_reports import early_reports
from fraudstream_trainer.evaluation.decision_tables import DecisionTables
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.evaluation.paired import Difference, PairedBootstrap, differences
from fraudstream_trainer.evaluation.results import HISTORY_ADVICE, Backtest, Evaluation
from fraudstream_trainer.evaluation.scored_rows import ScoredRows, ScoredTable, score_setups
from fraudstream_trainer.evaluation.setups import Setup
from fraudstream_trainer.models import Progress

log = logging.getLogger("fraudstream.evaluation")

METRICS = ("f2", "f1", "precision", "recall", "average_precision", "amount_caught")


class RowCounts(NamedTuple):
    """All rows, and those that are left out. Each counts under its first reason only."""

    rows: int
    learnt: int
    repeated: int
    incomplete: int
    unlabelled: int
    early_reports: int


def evaluate_model(
    model: OnnxModel,
    source: Source,
    *,
    history: Source | None = None,
    rules: RulesFile | None = None,
    period: TimeRange = TimeRange(),  # noqa: B008
) -> Evaluation:
    """The backtest of one set-up."""
    setups = [Setup(model, model.card.name, rules)]
    return run_backtest(setups, source, history=history, period=period).evaluations[0]


def run_backtest(
    setups: Sequence[Setup],
    source: Source,
    *,
    history: Source | None = None,
    period: TimeRange = TimeRange(),  # noqa: B008
    metric: str = METRICS[0],
    progress: Progress = lambda fraction, detail: None,
) -> Backtest:
    """The rows before the period, and those of `history`, only fill the windows."""
    if metric not in METRICS:
        raise UsageError(f"--metric is '{metric}': choose from {', '.join(METRICS)}")
    tables = score_setups(setups, source, history, period, progress)
    shared = _shared_rows([table.rows for table in tables], source.name)
    fair, counts = _fair_rows(shared, source.name)
    judged = [rows[fair] for rows in shared]
    evaluations = tuple(map(partial(_evaluation, counts), setups, tables, judged))
    resampled, found = _compare(judged, metric, source.name) if len(setups) > 1 else (None, ())
    has_calendar = tables[0].has_calendar
    result = Backtest(source.name, evaluations, found, metric, resampled, (*judged,), has_calendar)
    for sentence in result.left_out():
        log.log(logging.WARNING if "no label yet" in sentence else logging.INFO, "%s", sentence)
    return result


def _shared_rows(scored: list[ScoredRows], name: str) -> list[ScoredRows]:
    """The rows that every set-up could read, with the times, amounts and cards that any has."""
    if any(not np.array_equal(rows.positions, scored[0].positions) for rows in scored):
        positions = reduce(np.intersect1d, (rows.positions for rows in scored))
        if not len(positions):
            raise FraudstreamError(f"no row of {name} in this period can be read by every set-up")
        scored = [rows[np.isin(rows.positions, positions)] for rows in scored]
    if any(not np.array_equal(rows.labels, scored[0].labels) for rows in scored):  # type: ignore[arg-type]
        raise UsageError("the models were trained on different labels: choose one with --label")
    found = {
        column: next((each for rows in scored if (each := getattr(rows, column)) is not None), None)
        for column in ("times", "amounts", "cards")
    }
    return [replace(rows, **found) for rows in scored]  # type: ignore[arg-type]


def _fair_rows(scored: list[ScoredRows], name: str) -> tuple[Flags, RowCounts]:
    first, nothing = scored[0], np.zeros(len(scored[0]), np.bool_)
    reasons = [
        np.any([rows.learnt for rows in scored], axis=0),
        np.any([rows.repeats for rows in scored], axis=0),
        np.any([rows.incomplete for rows in scored], axis=0),
        nothing if first.labels is None else first.labels == UNKNOWN_LABEL,
        nothing if first.labels is None else early_reports(first.labels, first.times),
    ]
    fair, left_out = ~nothing, []
    for reason in reasons:
        left_out.append(int((fair & reason).sum()))
        fair &= ~reason
    counts = RowCounts(len(first), *left_out)
    if counts.learnt == counts.rows:
        who = "the model" if len(scored) == 1 else "a model"
        raise FraudstreamError(
            f"{who} learnt from all {counts.rows:,} rows of {name}: "
            "evaluate it on labelled rows that it has not seen"
        )
    if counts.incomplete and counts.learnt + counts.repeated + counts.incomplete == counts.rows:
        raise FraudstreamError(
            f"none of the {counts.incomplete:,} new rows of {name} has the history that the "
            f"model's windows need, so any figure would be wrong: {HISTORY_ADVICE}"
        )
    return fair & (first.labels is not None), counts


def _evaluation(
    counts: RowCounts, setup: Setup, table: ScoredTable, rows: ScoredRows
) -> Evaluation:
    card, rules = setup.model.card, setup.rules
    tables = DecisionTables(rows, rules.toml.content.rule if rules else ()) if len(rows) else None
    return Evaluation(
        setup.name,
        card,
        *counts,
        figures=measure(rows.frauds, rows.scores, rows.alerts, rows.amounts) if tables else {},
        drift=table.drift_sample.drift(),
        rules_version=rules.version if rules else None,
        rules=tables.rules() if tables else (),
        thresholds=tables.thresholds(card) if tables else (),
    )


def _compare(
    judged: list[ScoredRows], metric: str, name: str
) -> tuple[str, tuple[dict[str, Difference], ...]]:
    if not len(judged[0]):
        raise FraudstreamError(
            f"{name} has no labelled row that is new to every model, so the set-ups cannot be "
            "compared: give later transactions whose outcomes are known"
        )
    bootstrap = PairedBootstrap(judged[0])
    first, *others = map(bootstrap.resample, judged)
    if metric not in first:
        needs = "an amount" if metric == "amount_caught" else "both frauds and genuine rows"
        raise FraudstreamError(f"{metric} needs {needs} in {name}: choose another --metric")
    return bootstrap.unit, tuple(differences(first, other) for other in others)
