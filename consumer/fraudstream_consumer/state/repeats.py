"""Chooses the one copy of a repeated transaction that may alert, when several scorers see them.

The feature store calls every copy after the first one a repeat. But on a live feed two scorers can
each see the other's copy first, and neither would alert. So the copy with the lowest timestamp and
partition is never a repeat. In a close race both copies can alert, but one always does.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from fraudstream.features.store import AddedRows
from fraudstream.features.windows.events import Flags, Integers, Keys
from fraudstream_consumer.state.held import Envelopes

RECENT_SECONDS = 120
RECENT_ROWS = 1_000_000
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _Copies(NamedTuple):
    fingerprints: Keys
    timestamps: Integers
    partitions: Integers
    is_first: Flags
    """The store did not have it before."""
    was_scored: Flags
    """This scorer has let it alert."""


class _Seen(NamedTuple):
    at: float
    earliest: float
    latest: float
    copies: _Copies


class RepeatChoice:
    def __init__(self) -> None:
        self._recent: deque[_Seen] = deque()
        self._rows = 0

    def repeats(self, added: AddedRows, envelopes: Envelopes, is_own: Flags, now: float) -> Flags:
        """The rows that must not alert. Give it every row that is added, in the order of adding."""
        times, repeats = added.events.times, added.repeats.copy()
        fingerprints = (added.events.ids * MULTIPLIER ^ added.runs) + times.view(np.uint64)
        scored = np.zeros(len(times), np.bool_)
        new = _Copies(fingerprints, envelopes.timestamps, envelopes.partitions, ~repeats, scored)
        if repeats.any():
            self._choose(new, times[repeats].min(), times[repeats].max(), repeats)
        scored[:] = is_own & ~repeats
        self._recent.append(_Seen(now, times.min(), times.max(), new))
        self._rows += len(times)
        while self._recent[0].at < now - RECENT_SECONDS or self._rows > RECENT_ROWS + len(times):
            self._rows -= len(self._recent.popleft().copies.fingerprints)
        return repeats

    def _choose(self, new: _Copies, earliest: float, latest: float, repeats: Flags) -> None:
        earlier = [s.copies for s in self._recent if s.earliest <= latest and s.latest >= earliest]
        copies = _Copies(*map(np.concatenate, zip(*earlier, new, strict=True)))
        first_new = len(copies.fingerprints) - len(repeats)
        rows = np.flatnonzero(np.isin(copies.fingerprints, new.fingerprints[repeats]))
        keys = copies.partitions[rows], copies.timestamps[rows], copies.fingerprints[rows]
        rows = rows[np.lexsort(keys)]
        is_lowest = np.append(True, np.diff(copies.fingerprints[rows]) != 0)
        starts, group = np.flatnonzero(is_lowest), is_lowest.cumsum() - 1
        # If the first copy is not among them, it came long ago and has had its alert.
        is_recent = np.add.reduceat(copies.is_first[rows], starts, dtype=np.intp) == 1
        is_done = np.logical_or.reduceat(copies.was_scored[rows], starts)
        chosen = is_recent[group] & (rows >= first_new)
        repeats[rows[chosen] - first_new] = (~is_lowest | is_done[group])[chosen]
