"""The pipeline's decision step: which scores raise an alert. Rules can overrule it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Selection
from fraudstream.errors import UsageError
from fraudstream.pipeline.rules.results import RuleResults


@dataclass(frozen=True)
class Decisions:
    """For each row, the threshold that its score was held to, and whether it alerts."""

    thresholds: NDArray[np.float64]
    alerts: NDArray[np.bool_]
    rules: RuleResults | None = None
    """It is `None` if the pipeline has no rules."""

    def __getitem__(self, rows: Selection) -> "Decisions":
        return Decisions(self.thresholds[rows], self.alerts[rows], self.rules and self.rules[rows])


def decide(
    scores: NDArray[np.float64],
    amounts: NDArray[np.float64] | None,
    threshold: float,
    review_cost: float | None,
) -> Decisions:
    """Apply a model's threshold or review cost. A NaN score does not alert.

    With a review cost, a row must exceed cost / amount. That is capped at 1, which no score
    exceeds, so an amount up to the cost (zero and refunds included) never alerts.

    >>> decisions = decide(np.full(4, 0.5), np.array([100.0, 10.0, 0.0, -100.0]), 0.9, 5.0)
    >>> decisions.thresholds.tolist(), decisions.alerts.tolist()
    ([0.05, 0.5, 1.0, 1.0], [True, False, False, False])
    """
    if review_cost is None:
        return Decisions(np.full(len(scores), threshold, np.float64), scores >= threshold)
    if amounts is None:
        raise UsageError(
            "the model alerts by probability x amount, and these rows have no amount: "
            "name its column with --amount, or give a fixed --threshold"
        )
    # The stream holds amounts as float32, and a file's must come to the same decisions.
    stakes = amounts.astype(np.float32).astype(np.float64)
    thresholds = review_cost / np.maximum(stakes, review_cost)
    return Decisions(thresholds, scores > thresholds)
