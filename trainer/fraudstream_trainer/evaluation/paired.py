"""The difference between two set-ups on the same rows, with a paired bootstrap interval.

The frauds of one card come together, so they are not independent evidence. Whole cards are
resampled, and both set-ups get the same resamples. Each cluster of rows is drawn a Poisson number
of times, so that a lead that rests on one or two clusters is never taken as certain.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream.pipeline.rules.results import Flags
from fraudstream_trainer.evaluation.metrics import RESAMPLES, Interval, Sweep
from fraudstream_trainer.evaluation.scored_rows import ScoredRows

CARD_CLUSTERS = 1000
"""More cards than this share clusters at random, which keeps the work small."""
TIME_CLUSTERS = 100
SCORE_STEPS = 1000
"""The resamples of average precision tell at most this many scores of frauds apart."""


@dataclass(frozen=True)
class Difference:
    first: float
    second: float
    difference: float
    interval: Interval
    """Holds 95% of the resampled differences."""

    @property
    def verdict(self) -> Literal["better", "worse", "same", "not clear"]:
        low, high = self.interval
        if low == high == 0:
            return "same"
        return "better" if low > 0 else "worse" if high < 0 else "not clear"


class PairedBootstrap:
    """The same input always gives the same intervals."""

    def __init__(self, rows: ScoredRows) -> None:
        random = np.random.default_rng(0)
        self.unit: Literal["cards", "periods"] = "periods" if rows.cards is None else "cards"
        self._clusters = _clusters(rows, random)
        self._count = int(self._clusters.max()) + 1
        drawn = random.poisson(1, (RESAMPLES, self._count))
        self._weights = np.vstack([np.ones(self._count), drawn])
        """As `[resample, cluster]`. The first resample is the rows as they are."""

    def resample(self, rows: ScoredRows) -> dict[str, Floats]:
        """For each figure that the rows define, its own value and then those of the resamples."""
        caught = rows.frauds & rows.alerts
        frauds, alerts, hits = map(self._total, (rows.frauds, rows.alerts, caught))
        figures = {
            "f2": _ratio(5 * hits, 4 * frauds + alerts),
            "f1": _ratio(2 * hits, frauds + alerts),
            "precision": _ratio(hits, alerts),
            "recall": _ratio(hits, frauds),
        }
        if 0 < frauds[0] < len(rows):
            figures["average_precision"] = self._average_precision(rows)
        if rows.amounts is not None:
            figures["amount_caught"] = self._total(caught, np.nan_to_num(rows.amounts[caught]))
        return figures

    def _total(self, rows: Flags, values: Floats | None = None) -> Floats:
        totals: Floats = self._weights @ np.bincount(self._clusters[rows], values, self._count)
        return totals

    def _average_precision(self, rows: ScoredRows) -> Floats:
        steps = np.unique(-rows.scores[rows.frauds])
        steps = steps[:: -int(np.ceil(len(steps) / SCORE_STEPS))][::-1]
        cells = self._clusters * (len(steps) + 1) + np.searchsorted(steps, -rows.scores)

        def by_step(cells: NDArray[np.intp]) -> Floats:
            counts = np.bincount(cells, minlength=self._count * (len(steps) + 1))
            totals: Floats = self._weights @ counts.reshape(self._count, -1)[:, :-1]
            return totals

        frauds, alerts = by_step(cells[rows.frauds]), by_step(cells).cumsum(axis=1)
        precision = _ratio(frauds.cumsum(axis=1), alerts)
        values = _ratio((frauds * precision).sum(axis=1), frauds.sum(axis=1))
        exact = Sweep.of(rows.frauds, rows.scores).average_precision()
        return values + (exact - float(values[0]))


def differences(first: dict[str, Floats], second: dict[str, Floats]) -> dict[str, Difference]:
    """Takes two results of `PairedBootstrap.resample`. A positive difference favours the second."""
    found = {}
    for name in filter(second.__contains__, first):
        change = (second[name] - first[name]).round(9)  # Rounding errors must not look like a lead.
        low, high = np.quantile(change[1:], [0.025, 0.975]).tolist()
        before, after = float(first[name][0]), float(second[name][0])
        found[name] = Difference(before, after, float(change[0]), (low, high))
    return found


def _clusters(rows: ScoredRows, random: np.random.Generator) -> NDArray[np.intp]:
    """Without cards, rows that are close in time stay together, as an attack's rows are."""
    if rows.cards is None:
        order = rows.positions if rows.times is None else rows.times
        return np.searchsorted(np.sort(order), order) * TIME_CLUSTERS // len(rows)
    cards = np.where(rows.cards == 0, -rows.positions, rows.cards)
    distinct, index = np.unique(cards, return_inverse=True)
    return random.permutation(len(distinct))[index] % CARD_CLUSTERS


def _ratio(part: Floats, whole: Floats) -> Floats:
    """It is 0 where the whole is 0."""
    ratio: Floats = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return ratio
