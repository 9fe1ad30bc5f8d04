"""Measures how far inputs and scores have moved from the model's training data, without labels."""

from typing import Any, Self, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.schema import TimePart
from fraudstream.model.card import Distribution, ModelCard

MOVED = 0.25
"""The population stability index from which an input counts as moved."""

FEWEST_ROWS = 500
"""With fewer rows, an input could seem to have moved by chance."""

HALF_LIFE_ROWS = 20_000
"""In a live figure, a transaction's weight halves after this many newer ones."""

LEAST_SHARE = 0.001
"""Keeps an empty bin from making the index infinite."""


DOMINANT_SHARE = 0.5
"""A value that more than this share of the rows have needs a bin of its own."""


def _bins(reference: Distribution, values: NDArray[Any]) -> NDArray[np.intp]:
    """The bin of each value.

    Version 0.1.0 gave a dominant value no bin of its own. Its first edge is the 1% quantile, so a
    first bin with most of the rows holds almost nothing but that edge. Lower values are then
    counted in the last bin, with the other values that were rare in training.
    """
    bins = np.searchsorted(reference.edges, values)
    if reference.edges and reference.shares[0] > DOMINANT_SHARE:
        bins[values < reference.edges[0]] = len(reference.edges)
    return bins


class Histogram(msgspec.Struct, frozen=True):
    """What was seen in each of the reference's bins, and the share that the reference has there."""

    counts: list[float]
    expected: list[float]

    def __post_init__(self) -> None:
        if len(self.counts) != len(self.expected):
            raise ValueError("there must be a count for each share")

    def plus(self, other: Self, own_weight: float) -> "Histogram":
        counts = zip(self.counts, other.counts, strict=True)
        return Histogram([own * own_weight + more for own, more in counts], self.expected)

    def index(self) -> float:
        """The population stability index.

        >>> Histogram([5, 5], [0.5, 0.5]).index(), Histogram([9, 1], [0.5, 0.5]).index()
        (0.0, 0.8789)
        """
        seen = np.maximum(np.divide(self.counts, sum(self.counts) or 1), LEAST_SHARE)
        expected = np.maximum(self.expected, LEAST_SHARE)
        return round(float((seen - expected) @ np.log(seen / expected)), 4)


class Drift(msgspec.Struct, frozen=True):
    """Population stability indexes. `overall` is the inputs' mean; `moved` has the worst first."""

    overall: float
    score: float
    inputs: dict[str, float]
    moved: list[str]


class DriftSample(msgspec.Struct, frozen=True):
    """Histograms of `rows` transactions, in the bins of one model's reference."""

    rows: int
    inputs: dict[str, Histogram]
    score: Histogram

    @classmethod
    def of(
        cls,
        card: ModelCard,
        inputs: NDArray[np.float32],
        scores: NDArray[np.float64],
        weights: NDArray[np.float64] | None = None,
    ) -> Self:
        """`weights` say how many transactions each row of a sample stands for."""

        def histogram(reference: Distribution, values: NDArray[Any]) -> Histogram:
            counts = np.bincount(_bins(reference, values), weights, len(reference.shares))
            return Histogram(counts.tolist(), list(reference.shares))

        return cls(
            len(scores) if weights is None else int(weights.sum()),
            {
                name: histogram(card.reference.inputs[name], values)
                for name, values in zip(card.inputs, inputs.T, strict=True)
            },
            histogram(card.reference.score, scores),
        )

    def plus(self, other: Self, own_weight: float = 1) -> "DriftSample":
        """Add two samples of the same model."""
        return DriftSample(
            self.rows + other.rows,
            {name: own.plus(other.inputs[name], own_weight) for name, own in self.inputs.items()},
            self.score.plus(other.score, own_weight),
        )

    def without_calendar_inputs(self) -> "DriftSample":
        """Recent transactions share their hour and weekday, so these always seem to have moved."""
        endings = tuple(f" ({part})" for part in get_args(TimePart))
        others = {name: each for name, each in self.inputs.items() if not name.endswith(endings)}
        return DriftSample(self.rows, others or self.inputs, self.score)

    def then(self, newer: Self) -> "DriftSample":
        """Like `plus`, but the older transactions lose weight."""
        return self.plus(newer, 0.5 ** (newer.rows / HALF_LIFE_ROWS))

    def drift(self) -> Drift | None:
        """Returns `None` if there are too few rows."""
        if self.rows < FEWEST_ROWS:
            return None
        indexes = {name: histogram.index() for name, histogram in self.inputs.items()}
        worst_first = sorted(indexes, key=indexes.__getitem__, reverse=True)
        return Drift(
            overall=round(sum(indexes.values()) / len(indexes), 4),
            score=self.score.index(),
            inputs=indexes,
            moved=[name for name in worst_first if indexes[name] >= MOVED],
        )
