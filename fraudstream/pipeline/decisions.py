"""The pipeline's decision step: which scores raise an alert. Rules can overrule it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Selection
from fraudstream.errors import UsageError
from fraudstream.pipeline.rules.results import RuleResults

LARGEST_ODDS_FACTOR = 30
"""With empty windows, an alert needs this many times the odds of the usual threshold."""
CLEAR_FRAUD = 0.99
"""Windows that are not full never raise a threshold above this."""


@dataclass(frozen=True)
class Decisions:
    """For each row, the threshold that its score was held to, and whether it alerts."""

    thresholds: NDArray[np.float64]
    alerts: NDArray[np.bool_]
    held_back: NDArray[np.bool_]
    """The rows that do not alert only because their windows were not full."""
    rules: RuleResults | None = None
    """It is `None` if the pipeline has no rules."""

    def __getitem__(self, rows: Selection) -> "Decisions":
        rules = self.rules and self.rules[rows]
        return Decisions(self.thresholds[rows], self.alerts[rows], self.held_back[rows], rules)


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
    none = np.zeros(len(scores), np.bool_)
    if review_cost is None:
        return Decisions(np.full(len(scores), threshold, np.float64), scores >= threshold, none)
    if amounts is None:
        raise UsageError(
            "the model alerts by probability x amount, and these rows have no amount: "
            "name its column with --amount, or give a fixed --threshold"
        )
    # The stream holds amounts as float32, and a file's must come to the same decisions.
    stakes = amounts.astype(np.float32).astype(np.float64)
    thresholds = review_cost / np.maximum(stakes, review_cost)
    return Decisions(thresholds, scores > thresholds, none)


def while_filling(
    decisions: Decisions, scores: NDArray[np.float64], filled: NDArray[np.float64]
) -> Decisions:
    """Raise the threshold of each row that has only the share `filled` of its history.

    Every card looks new to empty windows, which causes many false alerts. So the odds of the
    threshold are divided by that share: with half of the history, an alert needs twice the odds.

    >>> scores = np.array([0.3, 0.3, 0.3, 0.9])
    >>> found = while_filling(decide(scores, None, 0.2, None), scores, np.array([1, 0.5, 0, 0]))
    >>> found.thresholds.round(2).tolist(), found.alerts.tolist()
    ([0.2, 0.33, 0.88, 0.88], [True, False, False, True])
    """
    usual, share = decisions.thresholds, np.maximum(filled, 1 / LARGEST_ODDS_FACTOR)
    raised = np.maximum(usual, np.minimum(usual / (usual + share * (1 - usual)), CLEAR_FRAUD))
    thresholds = np.where(filled < 1, raised, usual)
    held_back = decisions.alerts & (scores < thresholds)
    return Decisions(thresholds, decisions.alerts & ~held_back, held_back)
