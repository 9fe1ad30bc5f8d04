"""Counts what a set of alerts caught and missed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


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
