"""A model's quality on a labelled table, without the rows that it learnt from."""

from dataclasses import dataclass

import numpy as np

from fraudstream.batch.roles import NO_COLUMN
from fraudstream.errors import FraudstreamError
from fraudstream.model.card import Figures
from fraudstream.model.scoring import OnnxModel
from fraudstream.monitoring.drift import Drift, DriftSample
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.pipeline.tables import score_table
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import no_label
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.models import Progress


@dataclass(frozen=True)
class Evaluation:
    rows: int
    learnt_rows_left_out: int
    figures: Figures
    """Empty with `--label none`."""
    drift: Drift | None


def evaluate_model(
    model: OnnxModel, source: Source, progress: Progress = lambda fraction, detail: None
) -> Evaluation:
    """Read the table a batch at a time, keeping only the label, alert and amount of new rows."""
    labels, scores, alerts, amounts = [], [], [], []
    seen, drift_sample = 0, None
    with score_table(Pipeline(model), source) as (table, results):
        for result in results:
            rows, inputs = result.batch, result.inputs
            if rows.labels is None and source.roles.label != NO_COLUMN:
                raise FraudstreamError(f"{no_label(table.name)}; --label none gives only drift")
            new = ~model.learnt_from(inputs, rows.times)
            if rows.labels is not None:
                labels.append(rows.labels[new].astype(np.bool_))
            scores.append(result.scores[new])
            alerts.append(result.alerts[new])
            if rows.amounts is not None:
                amounts.append(rows.amounts[new])
            more = DriftSample.of(model.card, inputs[new], result.scores[new])
            drift_sample = more if drift_sample is None else drift_sample.plus(more)
            seen += len(new)
            progress(table.fraction_read(), f"{seen:,} rows")
    left_out = seen - sum(map(len, scores))
    if left_out == seen:
        cause = f"the model learnt from all {seen:,} rows of" if seen else "there are no rows in"
        raise FraudstreamError(
            f"{cause} {table.name}: evaluate it on labelled rows that it has not seen"
        )
    drift = drift_sample.drift() if drift_sample else None
    if not labels:
        return Evaluation(seen, left_out, {}, drift)
    figures = measure(
        np.concatenate(labels),
        np.concatenate(scores),
        np.concatenate(alerts),
        np.concatenate(amounts) if amounts else None,
    )
    return Evaluation(seen, left_out, figures, drift)
