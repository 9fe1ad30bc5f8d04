"""Counts what a set of alerts caught and missed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.spec import DAY


@dataclass(frozen=True)
class ConfusionCounts:
    """A confusion matrix. An amount or a ratio that the rows do not define is `None`."""

    transactions: int
    frauds_caught: int
    frauds_missed: int
    false_alerts: int
    amount_caught: float | None = None
    amount_missed: float | None = None

    @classmethod
    def from_figures(cls, figures: Mapping[str, Any]) -> Self:
        """Read the counts back from the quality figures of a model card."""
        return cls(**{field.name: figures[field.name] for field in fields(cls)})

    @property
    def genuine_passed(self) -> int:
        return self.transactions - self.frauds - self.false_alerts

    @property
    def frauds(self) -> int:
        return self.frauds_caught + self.frauds_missed

    @property
    def alerts(self) -> int:
        return self.frauds_caught + self.false_alerts

    @property
    def precision(self) -> float | None:
        return self.frauds_caught / self.alerts if self.alerts else None

    @property
    def recall(self) -> float | None:
        return self.frauds_caught / self.frauds if self.frauds else None


def confusion_counts(
    labels: NDArray[Any], alerts: NDArray[np.bool_], amounts: NDArray[np.float64] | None
) -> ConfusionCounts:
    """Compare alerts with labels (true or 1 for a fraud), row by row."""
    frauds, alerted = labels.astype(np.bool_), alerts.astype(np.bool_)
    caught, missed = frauds & alerted, frauds & ~alerted
    return ConfusionCounts(
        transactions=len(frauds),
        frauds_caught=int(caught.sum()),
        frauds_missed=int(missed.sum()),
        false_alerts=int((alerted & ~frauds).sum()),
        amount_caught=None if amounts is None else float(np.nansum(amounts[caught])),
        amount_missed=None if amounts is None else float(np.nansum(amounts[missed])),
    )


@dataclass(frozen=True)
class DailyWorkload:
    """How much work a set of alerts makes on an average day.

    A card with several alerts on one UTC day counts once, because one review covers them all.
    `cards` is `None` if the rows name no card.
    """

    days: float
    alerts: float
    cards: float | None


def daily_workload(
    times: NDArray[np.float64], alerts: NDArray[np.bool_], cards: NDArray[Any] | None
) -> DailyWorkload | None:
    """`times` are in seconds, for all rows. Returns `None` if the rows cover no time."""
    days = days_covered(times)
    if not days:
        return None
    if cards is None:
        return DailyWorkload(days, int(alerts.sum()) / days, None)
    reviews = len(np.unique(card_days(times[alerts], cards[alerts])))
    return DailyWorkload(days, int(alerts.sum()) / days, reviews / days)


def days_covered(times: NDArray[np.float64]) -> float:
    """The days from the first row to the last."""
    known = times[np.isfinite(times)]
    return float(np.ptp(known)) / DAY if len(known) else 0.0


def card_days(times: NDArray[np.float64], cards: NDArray[Any]) -> NDArray[np.int64]:
    """Number the rows so that those of one card on one UTC day share a number.

    `cards` are texts or hashes. A row whose card is empty, or 0, gets a number of its own.
    """
    card = np.unique(cards, return_inverse=True)[1]
    day = np.unique(times // DAY, return_inverse=True)[1]
    return np.where(cards.astype(np.bool_), card * len(cards) + day, -1 - np.arange(len(cards)))
