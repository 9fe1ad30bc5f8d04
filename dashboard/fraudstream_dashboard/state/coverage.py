"""Which transactions one model has scored in one group, according to the statistics."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.messages.statistics import MAX_RUNS, Statistics
from fraudstream_dashboard.state.latest import NO_POSITION, OFFSET_BITS, Entries, position

MAX_RANGES = 1000
MAX_LEARNT_IDS = 1_000_000

Mask = NDArray[np.bool_]


class Ranges:
    """Ranges that include their ends. If there are too many, the narrowest gaps are closed."""

    def __init__(self) -> None:
        self._ranges: list[tuple[float, float]] = []

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def add(self, low: float, high: float) -> None:
        self._ranges.append((low, high))
        if len(self._ranges) > 2 * MAX_RANGES:
            self.merged()

    def merged(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The lower and the upper ends, in order. There must be at least one range."""
        lows, highs = np.array(sorted(self._ranges)).T
        highs = np.maximum.accumulate(highs)
        gaps = lows[1:] - highs[:-1]
        widest = np.argsort(-gaps)[: MAX_RANGES - 1]
        kept = np.sort(widest[gaps[widest] > 0])
        lows, highs = lows[np.r_[0, kept + 1]], highs[np.r_[kept, -1]]
        self._ranges = list(zip(lows.tolist(), highs.tolist(), strict=True))
        return lows, highs

    def contains(self, values: NDArray[Any]) -> Mask:
        if not self:
            return np.zeros(len(values), np.bool_)
        lows, highs = self.merged()
        before = np.searchsorted(lows, values, "right") - 1
        inside: Mask = (before >= 0) & (values <= highs[before])
        return inside


class RunCoverage:
    def __init__(self) -> None:
        self.times = Ranges()
        self.first, self.last = math.inf, -math.inf
        self.left_out_until = -math.inf


class Judged(NamedTuple):
    """For each transaction: whether the model scored it, and whether that was no fair test."""

    scored: Mask
    left_out: Mask


class Coverage:
    def __init__(self, *, is_described: bool = False) -> None:
        self.label_delay: float | None = None
        self.has_scored = False
        self._is_described = is_described
        """False for a scorer of version 0.1.0, which is taken to have scored everything."""
        self._runs: dict[int, RunCoverage] = {}
        self._positions = Ranges()
        self._first_offsets: dict[int, int] = {}
        self._first_sent_at = math.inf
        self._learnt: deque[int] = deque(maxlen=MAX_LEARNT_IDS)

    def add(self, report: Statistics) -> None:
        self.label_delay = report.label_delay
        self.has_scored |= report.transactions > 0
        self._is_described |= report.runs is not None
        self._first_sent_at = min(self._first_sent_at, report.first_sent_at or math.inf)
        for partition, (start, end) in report.offsets.items():
            self._positions.add(position(partition, start), position(partition, end) - 1)
            self._first_offsets[partition] = min(start, self._first_offsets.get(partition, start))
        for scored in report.runs or ():
            # The run goes to the end of the dict, so that the least recent one is dropped.
            run = self._runs.pop(hash(scored.run), None) or RunCoverage()
            self._runs[hash(scored.run)] = run
            if scored.times:
                run.times.add(*scored.times)
                run.first, run.last = min(run.first, *scored.times), max(run.last, *scored.times)
            if scored.left_out_until is not None:
                run.left_out_until = max(run.left_out_until, scored.left_out_until)
            self._learnt += (hash((scored.run, id)) for id in scored.learnt_ids)
            if len(self._runs) > MAX_RUNS:
                del self._runs[next(iter(self._runs))]

    def latest_time(self, run: str) -> float:
        """Of the transactions that were scored in this run, or minus infinity."""
        return self._runs.get(hash(run), RunCoverage()).last

    def judge(self, rows: Entries, alerted: Mask, others: Iterable["Coverage"]) -> Judged:
        """`alerted` marks this model's own alerts, and `others` are its group's other models.

        A row's offset decides if an alert has revealed it, and otherwise its time. A row that has
        neither counts as scored, unless its outcome was known before this model began.
        """
        if not self._is_described:
            return Judged(np.ones(len(alerted), np.bool_), np.zeros(len(alerted), np.bool_))
        scored, left_out = np.zeros_like(alerted), np.isin(rows.keys, np.array(self._learnt, int))
        # Old statistics may not have been read, but the model's alerts prove what it scored then.
        reported = self._positions.contains(rows.positions)
        unreported = alerted & ~reported
        may_be_ours = np.ones_like(alerted)
        if any(self._first_offsets.values()):
            began = min(self._first_sent_at * 1000, rows.timestamps[unreported].min(initial=2**62))
            may_be_ours = rows.timestamps >= began
        others = list(others)
        for name in {*self._runs, *np.unique(rows.runs[unreported])[:MAX_RUNS].tolist()}:
            members = np.flatnonzero(rows.runs == name)
            run, times = self._runs.get(name, RunCoverage()), rows.times[members]
            proven = times[unreported[members] & ~np.isnan(times)]
            first, last = proven.min(initial=run.first), proven.max(initial=run.last)
            in_time = (first <= times) & (times <= last)
            for other in others:
                if name in other._runs:
                    in_time &= ~other._runs[name].times.contains(times) | run.times.contains(times)
            has_time = ~np.isnan(times) & bool(run.times or len(proven))
            scored[members] = np.where(has_time, in_time, may_be_ours[members])
            if run.times:  # A row without a time is left out while the run has no fair row.
                left_out[members] |= np.where(np.isnan(times), last, times) <= run.left_out_until
        has_position = reported | _between_alerts(rows.positions, unreported)
        scored = np.where(rows.positions == NO_POSITION, scored, has_position)
        return Judged(scored | alerted, left_out)

    def is_past_label_delay(self, alerts: Entries, now: float) -> Mask:
        """By the clock, or by the times of the transactions that were scored since."""
        if self.label_delay is None:
            return np.zeros(len(alerts.keys), np.bool_)
        past: Mask = alerts.timestamps / 1000 + self.label_delay <= now
        for name, run in self._runs.items():
            in_time = (run.first <= alerts.times) & (alerts.times + self.label_delay <= run.last)
            past |= (alerts.runs == name) & in_time
        return past


def _between_alerts(positions: NDArray[np.int64], alerted: Mask) -> Mask:
    """The positions from the first alert of a partition to its last."""
    ranges, own = Ranges(), positions[alerted]
    for partition in np.unique(own >> OFFSET_BITS).tolist():
        in_partition = own[own >> OFFSET_BITS == partition]
        ranges.add(int(in_partition.min()), int(in_partition.max()))
    return ranges.contains(positions)
