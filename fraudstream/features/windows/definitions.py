"""The registry of window functions, which training, prediction, the stream and rules share.

A window is in event time. It leaves out its start, and ends with the transaction itself. For the
functions of outcomes, it holds the labels that became known in it. A correction replaces the old
label in counts and rates; the other functions see both. As in SQL, nulls are left out, and an
aggregate of nothing is null.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.spec import DAY

if TYPE_CHECKING:
    from fraudstream.features.windows.history import EntityHistory


@dataclass(frozen=True)
class Definition:
    """One feature. Equal definitions give equal columns."""

    function: str
    entity: str | tuple[str, ...]
    """A key slot, or several that form one key."""
    value: str = ""
    window: float = 30 * DAY
    """In seconds. No function looks further back, not even `previous`."""
    n: int = 1
    """Which earlier transaction, or which quartile."""
    baseline: float = 0.0
    """For outliers: a longer window to take the quartiles from."""

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise ValueError(f"{self.function} is not one of the functions {', '.join(FUNCTIONS)}")
        if bool(self.value) != (needed := FUNCTIONS[self.function].takes_value):
            raise ValueError(f"{self.function} {'needs a' if needed else 'takes no'} value")
        if not self.entity:
            raise ValueError(f"{self.function} needs an entity")
        if not 0 < self.window < math.inf:
            raise ValueError(f"the window of {self.function} must be longer than 0 and finite")
        if not 1 <= self.n <= (largest := 3 if self.function == "recent_quartile" else 1_000_000):
            raise ValueError(f"the number n of {self.function} must be from 1 to {largest}")

    @property
    def key_slots(self) -> tuple[str, ...]:
        return (self.entity,) if isinstance(self.entity, str) else self.entity

    @property
    def reach(self) -> float:
        """How far back it looks."""
        return max(self.window, self.baseline)

    @property
    def uses_outcomes(self) -> bool:
        return FUNCTIONS[self.function].uses_outcomes


@dataclass(frozen=True)
class WindowFunction:
    compute: Callable[["EntityHistory", Definition], NDArray[Any]]
    takes_value: bool = False
    uses_outcomes: bool = False


def _seconds_since_outlier(history: "EntityHistory", d: Definition) -> NDArray[Any]:
    bits = history.outliers(d.value, d.window, d.reach)
    age = np.bitwise_count(bits ^ (bits - np.uint64(1))).astype(np.int64)
    return np.where(bits > 0, history.seconds_since(history.earlier(d.window), age), np.nan)


def _fraud_rate(history: "EntityHistory", d: Definition) -> NDArray[Any]:
    outcomes = history.outcomes(d.window)
    return history.frauds(d.window) / np.where(outcomes > 0, outcomes, np.nan)


def _seconds_of_frauds_in_a_row(history: "EntityHistory", d: Definition) -> NDArray[Any]:
    frauds = history.frauds_in_a_row(d.window)
    return history.seconds_since(frauds, frauds.sizes)


def _of_values(compute: Callable[["EntityHistory", Definition], NDArray[Any]]) -> WindowFunction:
    return WindowFunction(compute, takes_value=True)


def _of_outcomes(compute: Callable[["EntityHistory", Definition], NDArray[Any]]) -> WindowFunction:
    return WindowFunction(compute, uses_outcomes=True)


FUNCTIONS: dict[str, WindowFunction] = {
    "window_count": WindowFunction(lambda h, d: h.window(d.window).sizes),
    "window_sum": _of_values(lambda h, d: h.aggregates(d.value, d.window)[0]),
    "window_avg": _of_values(lambda h, d: h.aggregates(d.value, d.window)[1]),
    "window_max": _of_values(lambda h, d: h.aggregates(d.value, d.window)[2]),
    # This one looks at the entity's latest 1,000 transactions in the window.
    "window_distinct": _of_values(lambda h, d: h.window(d.window).distinct(d.value)),
    "previous": _of_values(lambda h, d: h.previous(d.value, d.window, d.n)),
    "seconds_since": WindowFunction(lambda h, d: h.seconds_since(h.earlier(d.window), d.n)),
    # These look at the last 64 transactions before this one, in single precision.
    "recent_quartile": _of_values(lambda h, d: h.quartiles(d.value, d.window)[d.n - 1]),
    "recent_max": _of_values(lambda h, d: h.recent_max(d.value, d.window)),
    "recent_outliers": _of_values(
        lambda h, d: np.bitwise_count(h.outliers(d.value, d.window, d.reach))
    ),
    "seconds_since_outlier": _of_values(_seconds_since_outlier),
    "known_outcomes": _of_outcomes(lambda h, d: h.outcomes(d.window)),
    "known_frauds": _of_outcomes(lambda h, d: h.frauds(d.window)),
    "fraud_rate": _of_outcomes(_fraud_rate),
    "fraud_avg": WindowFunction(
        lambda h, d: h.reported_frauds(d.window).aggregates(d.value)[1],
        takes_value=True,
        uses_outcomes=True,
    ),
    "seconds_since_fraud": _of_outcomes(lambda h, d: h.seconds_since(h.reported_frauds(d.window))),
    "seconds_since_genuine": _of_outcomes(lambda h, d: h.times - h.last_genuine(d.window)),
    # Frauds are in a row if they became known after the last genuine transaction did.
    "frauds_in_a_row": _of_outcomes(lambda h, d: h.frauds_in_a_row(d.window).sizes),
    "seconds_of_frauds_in_a_row": _of_outcomes(_seconds_of_frauds_in_a_row),
}
