"""Quality figures of scores and alerts, with numpy alone."""

import math
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fraudstream.model.card import Figures
from fraudstream.monitoring.quality import ConfusionCounts, confusion_counts

Count = TypeVar("Count", float, NDArray[np.float64])
Interval = tuple[float, float]

RESAMPLES = 1000


@dataclass(frozen=True)
class Sweep:
    """The true and false alerts with the threshold at each distinct score, highest first."""

    scores: NDArray[np.float64]
    caught: NDArray[np.float64]
    false_alerts: NDArray[np.float64]

    @classmethod
    def of(cls, labels: NDArray[np.bool_], scores: NDArray[np.float64]) -> Self:
        """The rows must hold both classes."""
        negated, rank = np.unique(-scores, return_inverse=True)
        caught = np.cumsum(np.bincount(rank, weights=labels), dtype=np.float64)
        return cls(-negated, caught, np.cumsum(np.bincount(rank)) - caught)

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.caught / (self.caught + self.false_alerts)

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.caught / float(self.caught[-1])

    @property
    def false_positive_rate(self) -> NDArray[np.float64]:
        return self.false_alerts / float(self.false_alerts[-1])

    def average_precision(self) -> float:
        return float(np.sum(np.diff(self.recall, prepend=0) * self.precision))

    def roc_auc(self) -> float:
        return float(np.trapezoid(np.r_[0, self.recall], np.r_[0, self.false_positive_rate]))

    def recall_at(self, false_positive_rate: float) -> float:
        return float(self.recall[self.false_positive_rate <= false_positive_rate].max(initial=0))

    def corners(self) -> Self:
        """Merge consecutive steps that catch no fraud. The areas under the curves stay the same."""
        catches = np.diff(self.caught, prepend=0) > 0
        kept = catches | np.r_[catches[1:], True]
        return type(self)(self.scores[kept], self.caught[kept], self.false_alerts[kept])

    def resampled(self, random: np.random.Generator) -> Self:
        """The sweep of as many frauds and as many genuine rows, drawn with replacement."""
        frauds, genuine = (
            random.multinomial(int(counts[-1]), np.diff(counts, prepend=0) / counts[-1])
            for counts in (self.caught, self.false_alerts)
        )
        drawn = frauds + genuine > 0
        caught, false_alerts = np.cumsum([frauds[drawn], genuine[drawn]], axis=1, dtype=np.float64)
        return type(self)(self.scores[drawn], caught, false_alerts)


def intervals(sweep: Sweep, seed: int) -> dict[str, Interval]:
    """95% bootstrap intervals. The time grows with the number of frauds, not of rows."""
    random, corners = np.random.default_rng(seed), sweep.corners()
    resamples = (corners.resampled(random) for _ in range(RESAMPLES))
    drawn = [(resample.average_precision(), resample.roc_auc()) for resample in resamples]
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0).tolist()
    return {"average_precision": (low[0], high[0]), "roc_auc": (low[1], high[1])}


def f_score(beta: float, caught: Count, false_alerts: Count, frauds: float) -> Count:
    """The F-measure in which recall counts `beta` times as much as precision."""
    return (1 + beta**2) * caught / (beta**2 * frauds + caught + false_alerts)


def measure(
    labels: NDArray[np.bool_],
    scores: NDArray[np.float64],
    alerts: NDArray[np.bool_],
    amounts: NDArray[np.float64] | None,
) -> Figures:
    counts = confusion_counts(labels, alerts, amounts)
    sweep = Sweep.of(labels, scores) if 0 < counts.frauds < counts.transactions else None
    outcome = (counts.frauds_caught, counts.false_alerts, counts.frauds)
    return {
        "transactions": counts.transactions,
        "frauds": counts.frauds,
        "alerts": counts.alerts,
        "frauds_caught": counts.frauds_caught,
        "frauds_missed": counts.frauds_missed,
        "false_alerts": counts.false_alerts,
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": f_score(1, *outcome) if counts.frauds else None,
        "f2": f_score(2, *outcome) if counts.frauds else None,
        "average_precision": sweep.average_precision() if sweep else None,
        "roc_auc": sweep.roc_auc() if sweep else None,
        "recall_at_1pct_fpr": sweep.recall_at(0.01) if sweep else None,
        "amount_caught": counts.amount_caught,
        "amount_missed": counts.amount_missed,
    }


def figures_by_class(counts: ConfusionCounts) -> Figures:
    """The further figures that a comparison shows. The rows must hold both classes."""
    passed, missed = counts.genuine_passed, counts.frauds_missed
    genuine, not_alerted = passed + counts.false_alerts, passed + missed
    agreement = counts.frauds_caught * passed - missed * counts.false_alerts
    spread = math.sqrt(counts.frauds * genuine * counts.alerts * not_alerted)
    return {
        "mcc": agreement / spread if spread else None,
        "accuracy": (counts.frauds_caught + passed) / counts.transactions,
        "alerts_per_10000": 10_000 * counts.alerts / counts.transactions,
        "genuine_precision": passed / not_alerted if not_alerted else None,
        "genuine_recall": passed / genuine,
        "genuine_f1": f_score(1, passed, missed, genuine),
    }
