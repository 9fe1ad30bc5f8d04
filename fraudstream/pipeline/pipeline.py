"""The one pipeline: features, scores, decisions and reasons for a batch of transactions.

The stream, `predict`, `evaluate`, `loadtest` and the Python API all run it. It knows nothing of
Kafka, files or terminals.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Indexes
from fraudstream.batch.faults import Fault
from fraudstream.features.inputs import Inputs, to_inputs
from fraudstream.messages.alert import Reason, Value
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.decisions import Decisions, decide
from fraudstream.pipeline.reasons import evidence, explain

History = Callable[[Batch], Inputs]
"""Gives the history features of a batch."""

NO_SCORE = Fault("no-score", "the values are so extreme that the model gives no finite score")


@dataclass(frozen=True)
class BatchResult:
    """Has a row for each transaction of the batch. A row without a score has NaN, and no alert."""

    batch: Batch
    inputs: Inputs
    scores: Floats
    decisions: Decisions

    @property
    def alerts(self) -> NDArray[np.bool_]:
        return self.decisions.alerts

    @property
    def unscored(self) -> Indexes:
        return np.flatnonzero(np.isnan(self.scores))

    def __getitem__(self, rows: Indexes) -> "BatchResult":
        decisions = Decisions(self.decisions.thresholds[rows], self.alerts[rows])
        return BatchResult(self.batch[rows], self.inputs[rows], self.scores[rows], decisions)


@dataclass(frozen=True)
class Explanation:
    """A transaction's values as people may see them, and the ones that raised its score most."""

    values: dict[str, Value]
    reasons: list[Reason]


class Pipeline:
    def __init__(self, model: OnnxModel) -> None:
        self.model = model

    def run(self, batch: Batch, history: History | None = None) -> BatchResult:
        """Score a batch and decide on it. A model with history features needs `history`."""
        card = self.model.card
        inputs = to_inputs(card.features, batch, history(batch) if history else None)
        scores = self.model.score(inputs)
        amounts = None if card.review_cost is None else batch.amounts
        return BatchResult(
            batch, inputs, scores, decide(scores, amounts, card.threshold, card.review_cost)
        )

    def explain(self, result: BatchResult) -> list[Explanation]:
        """Explain every row. That costs many scores a row, so select the alerts first."""
        values = evidence(self.model.card, result.batch, result.inputs)
        return list(map(Explanation, values, explain(self.model, result.inputs, values)))
