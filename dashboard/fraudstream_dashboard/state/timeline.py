"""One group's last hour, second by second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.messages.statistics import LATENCY_EDGES, SCORE_EDGES, Statistics

MINUTE = 60
HOUR = 3600
RECENT = 10
"""The seconds over which the present rate and latency are taken."""

SECOND = np.dtype(
    [
        ("at", np.int64),
        ("transactions", np.float64),
        ("alerts", np.float64),
        ("scores", np.float64, len(SCORE_EDGES) + 1),
        ("latencies", np.float64, len(LATENCY_EDGES) + 1),
        ("lag", np.float64),
        ("refused", np.float64),
        ("max_latency", np.float64),
    ]
)
NOT_KNOWN = -1


class Timeline:
    def __init__(self) -> None:
        self._seconds = np.zeros(HOUR, SECOND)

    def count(self, at: float, statistics: Statistics) -> None:
        second = self._second(at)
        for name in ("transactions", "alerts", "scores", "latencies"):
            second[name] += getattr(statistics, name)
        second["refused"] += sum(statistics.dead_letters.values())
        if any(statistics.latencies):
            highest = np.inf if statistics.max_latency is None else statistics.max_latency
            second["max_latency"] = max(second["max_latency"], highest)

    def record_lag(self, at: float, lag: int) -> None:
        second = self._second(at)
        second["lag"] = max(second["lag"], lag)

    def totals(self, now: float) -> dict[str, Any]:
        hour = self._between(now - HOUR, now + 1)
        # The second that is running, and the one before, may have reports on their way.
        end = int(now) - 1
        recent = self._between(end - RECENT, end)
        latencies = recent["latencies"].sum(axis=0)
        highest = recent["max_latency"].max(initial=0)
        minute = self._between(now - MINUTE, now + 1)
        return {
            "transactions": hour["transactions"].sum().item(),
            "alerts": hour["alerts"].sum().item(),
            "refused": hour["refused"].sum().item(),
            "last_minute": {
                name: minute[name].sum().item() for name in ("transactions", "refused")
            },
            "scores": hour["scores"].sum(axis=0).tolist(),
            "rate": recent["transactions"].sum().item() / RECENT,
            "median": percentile(latencies, 0.5, highest),
            "p99": percentile(latencies, 0.99, highest),
        }

    def series(self, now: float, span: int, step: int) -> dict[str, Sequence[float | None]]:
        """One point for each whole `step` since the group's first report, dated at its end."""
        end = (int(now) - 1) // step * step
        seconds = self._between(end - span, end)
        points = (seconds["at"] - (end - span)) // step
        count = span // step
        latencies = np.zeros((count, len(LATENCY_EDGES) + 1))
        np.add.at(latencies, points, seconds["latencies"])
        lags = np.full(count, float(NOT_KNOWN))
        np.maximum.at(lags, points, seconds["lag"])
        highest = np.zeros(count)
        np.maximum.at(highest, points, seconds["max_latency"])
        first = points.min(initial=count)
        histograms = list(zip(latencies[first:], highest[first:], strict=True))
        return {
            "at": list(range(end - span + step, end + step, step))[first:],
            "rate": (np.bincount(points, seconds["transactions"], count) / step)[first:].tolist(),
            "lag": [None if lag == NOT_KNOWN else lag for lag in lags[first:].tolist()],
            "median": [percentile(counts, 0.5, top) for counts, top in histograms],
            "p99": [percentile(counts, 0.99, top) for counts, top in histograms],
        }

    def _between(self, start: float, end: float) -> NDArray[np.void]:
        at = self._seconds["at"]
        return self._seconds[(at >= int(start)) & (at < int(end))]

    def _second(self, at: float) -> Any:
        """A view of that second's counts. A second that is too old gets a throwaway one."""
        second = self._seconds[int(at) % HOUR]
        if second["at"] > int(at):
            return np.zeros(1, SECOND)[0]
        if second["at"] < int(at):
            self._seconds[int(at) % HOUR] = (int(at), 0, 0, 0, 0, NOT_KNOWN, 0, 0)
        return second


def percentile(counts: NDArray[np.float64], share: float, highest: float = np.inf) -> float | None:
    """Seconds, interpolated within a bin of `LATENCY_EDGES`, and at most `highest`.

    >>> percentile(np.array([0, 0, 0, 10] + [0] * 12), 0.5), percentile(np.zeros(16), 0.5)
    (0.015, None)
    """
    below = counts.cumsum()
    if not below[-1]:
        return None
    top = LATENCY_EDGES[-1] if highest == np.inf else highest
    edges = np.minimum((0, *LATENCY_EDGES, top), highest)
    wanted = share * below[-1]
    index = int(below.searchsorted(wanted))
    short = (below[index] - wanted) / counts[index]
    return round(float(edges[index + 1] - short * (edges[index + 1] - edges[index])), 6)
