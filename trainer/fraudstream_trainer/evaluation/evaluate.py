"""A model's quality on a labelled table, without the rows that it learnt from."""

import logging
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from fraudstream.batch.roles import NO_COLUMN
from fraudstream.errors import FraudstreamError
from fraudstream.model.card import Figures, ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream.monitoring.drift import Drift, DriftSample
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.pipeline.rules.file import RulesFile
from fraudstream.pipeline.tables import score_table
from fraudstream.reports.descriptions import Fields, drift_fields, figure_fields, model_fields
from fraudstream.reports.notebook import Displayable
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import no_label
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.models import Progress

log = logging.getLogger("fraudstream.evaluation")

HISTORY_ADVICE = "give the transactions before them with --history"


@dataclass(frozen=True, repr=False)
class Evaluation(Displayable):
    """How well a model did on a table, and how far the table has drifted from its training data."""

    card: ModelCard
    rows: int
    learnt_rows_left_out: int
    figures: Figures
    """Quality figures by name, such as `precision`. It is empty if the table has no labels."""
    drift: Drift | None
    """`None` if there are too few rows to measure it."""
    unlabelled_rows_left_out: int = 0
    """Rows whose label is not known yet. They count for the drift, but not for the figures."""
    incomplete_rows_left_out: int = 0
    """Rows whose windows were not yet full, because the table has too little before them."""
    repeated_rows_left_out: int = 0
    rules_version: str | None = None
    """If it is set, the alerts are those of the model and these rules together."""

    def to_dict(self) -> dict[str, Any]:
        """The fields that `fraudstream evaluate --json` prints."""
        return {
            "model": {"name": self.card.name, "version": self.card.version},
            "threshold": self.card.threshold,
            "review_cost": self.card.review_cost,
            **({"rules_version": self.rules_version} if self.rules_version else {}),
            "rows": self.rows,
            "learnt_rows_left_out": self.learnt_rows_left_out,
            "unlabelled_rows_left_out": self.unlabelled_rows_left_out,
            "incomplete_rows_left_out": self.incomplete_rows_left_out,
            "repeated_rows_left_out": self.repeated_rows_left_out,
            **self.figures,
            "drift": msgspec.to_builtins(self.drift),
        }

    def fields(self) -> Fields:
        quality = figure_fields(self.figures) if self.figures else {}
        rules: Fields = {"rules": f"version {self.rules_version}"} if self.rules_version else {}
        return model_fields(self.card) | rules | quality | drift_fields(self.drift)

    def _fields(self) -> Fields:
        return self.fields() | {"rows": " ".join(self.left_out())}

    def left_out(self) -> list[str]:
        """A sentence for each reason why rows do not count."""
        or_gap = " or which fall in a gap for its label delay" if self.card.history else ""
        reasons = {
            f"which the model learnt from{or_gap}": self.learnt_rows_left_out,
            "which repeat an earlier transaction": self.repeated_rows_left_out,
            f"whose windows were not yet full: {HISTORY_ADVICE}": self.incomplete_rows_left_out,
        }
        found = [f"Left out {n:,} of {self.rows:,} rows, {why}." for why, n in reasons.items() if n]
        if not self.learnt_rows_left_out:
            found.insert(0, f"The model learnt from none of these {self.rows:,} rows.")
        return found


def evaluate_model(
    model: OnnxModel,
    source: Source,
    progress: Progress = lambda fraction, detail: None,
    history: Source | None = None,
    rules: RulesFile | None = None,
) -> Evaluation:
    """Read the table a batch at a time, keeping only the label, alert and amount of new rows."""
    labels, scores, alerts, amounts = [], [], [], []
    seen, left_out, unlabelled, drift_sample = 0, 0, 0, None
    repeated = incomplete = 0
    with score_table(Pipeline(model, rules), source, history=history) as (table, results):
        for result in results:
            rows, inputs = result.batch, result.inputs
            if rows.labels is None and source.roles.label != NO_COLUMN:
                raise FraudstreamError(
                    f"{no_label(table.name)}, or give --label none to measure only drift"
                )
            new = ~model.learnt_from(inputs, rows.times)
            left_out += int((~new).sum())
            repeated += int((new & result.repeats).sum())
            new &= ~result.repeats
            incomplete += int((new & result.incomplete).sum())
            new &= ~result.incomplete
            if rows.labels is not None:
                unlabelled += int((new & ~rows.has_label).sum())
            if rows.labels is not None and (measured := new & rows.has_label).any():
                labels.append(rows.labels[measured].astype(np.bool_))
                scores.append(result.scores[measured])
                alerts.append(result.alerts[measured])
                if rows.amounts is not None:
                    amounts.append(rows.amounts[measured])
            more = DriftSample.of(model.card, inputs[new], result.scores[new])
            drift_sample = more if drift_sample is None else drift_sample.plus(more)
            seen += len(new)
            progress(table.fraction_read(), f"{seen:,} rows")
    if left_out == seen:
        cause = f"the model learnt from all {seen:,} rows of" if seen else "there are no rows in"
        raise FraudstreamError(
            f"{cause} {table.name}: evaluate it on labelled rows that it has not seen"
        )
    if incomplete and left_out + repeated + incomplete == seen:
        raise FraudstreamError(
            f"none of the {incomplete:,} new rows of {table.name} has the history that the "
            f"model's windows need, so any figure would be wrong: {HISTORY_ADVICE}"
        )
    drift = drift_sample.drift() if drift_sample else None
    figures: Figures = {}
    if labels:
        figures = measure(
            np.concatenate(labels),
            np.concatenate(scores),
            np.concatenate(alerts),
            np.concatenate(amounts) if amounts else None,
        )
    found = Evaluation(
        model.card,
        seen,
        left_out,
        figures,
        drift,
        unlabelled,
        incomplete,
        repeated,
        rules.version if rules else None,
    )
    for sentence in found.left_out():
        log.info("%s", sentence)
    if unlabelled:
        log.warning(
            "Left out %s of %s rows, which have no label yet", f"{unlabelled:,}", f"{seen:,}"
        )
    return found
