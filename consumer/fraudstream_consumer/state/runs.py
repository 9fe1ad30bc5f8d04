"""Keeps the history of each replay apart from the live feed's, and from that of other replays."""

import logging
import math
from dataclasses import replace
from itertools import compress

import numpy as np

from fraudstream.batch.batch import Batch, Floats
from fraudstream.features.store import LIVE_RUN, FeatureStore
from fraudstream.features.windows.events import Keys
from fraudstream.features.windows.hashing import hashed
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.run import is_from_replay

log = logging.getLogger(__name__)

REPLAYS = 8
"""How many replays keep their history. The live feed is not among them, and is never evicted."""
WAITING_REPLAYS = 64
"""How many other replays keep their outcomes, because their transactions may still come."""


class Runs:
    def __init__(self, store: FeatureStore, adopted: int = LIVE_RUN) -> None:
        self._store = store
        self.adopted = adopted
        """The replay whose history the live feed has taken over, or else `LIVE_RUN`."""
        self.latest: dict[int, float] = {}
        """The latest event time of each run that has transactions. The most recent run is last."""

    def of(self, messages: MessageBatch, batch: Batch) -> Keys:
        """The hash of each row's run. Headers are read only if a name is new."""
        names, runs = batch.runs.tolist(), np.zeros(len(batch), np.uint64)
        if not any(names):
            return runs
        same = names.count(names[0]) == len(names)
        runs = hashed(names[:1]).repeat(len(names)) if same else hashed(batch.runs)
        known = np.fromiter({LIVE_RUN, self.adopted, *self._store.runs}, np.uint64)
        if (is_unknown := ~np.isin(runs, known)).any():
            headers, values = messages.headers(), messages.values
            unknown = compress(zip(names, batch.positions.tolist(), strict=True), is_unknown)
            runs[is_unknown] *= np.array(
                [is_from_replay(name, values[at], headers[at]) for name, at in unknown]
            )
        return runs

    def for_store(self, batch: Batch, runs: Keys) -> Batch:
        """The batch without the run names of the rows that belong to the live feed."""
        is_live = (runs == LIVE_RUN) | (runs == self.adopted)
        if is_live.all():
            return replace(batch, run_column=np.full(len(batch), "", object))
        return replace(batch, run_column=np.where(is_live, "", batch.runs))

    def resolved(self, run: int) -> int:
        return LIVE_RUN if run == self.adopted else run

    def advance(self, runs: Keys, times: Floats) -> bool:
        """Note transactions that are about to be added. Returns whether a replay was adopted.

        If the live feed begins where a replay has ended, that replay was meant as its history.
        """
        had_live = LIVE_RUN in self.latest
        for run in runs[:1] if (runs == runs[0]).all() else np.unique(runs):
            self.latest.pop(self.resolved(int(run)), None)
            self.latest[self.resolved(int(run))] = float(times[runs == run].max())
        if had_live or self.adopted != LIVE_RUN or LIVE_RUN not in self.latest:
            return False
        start, longest = times[runs == LIVE_RUN].min(), self._store.plan.longest
        ends = {run: end for run, end in self.latest.items() if start - longest <= end <= start}
        ends.pop(LIVE_RUN, None)
        if not ends:
            return False
        self.adopted = max(reversed(ends), key=ends.__getitem__)
        self._store.runs[LIVE_RUN] = self._store.run(self.adopted)
        del self._store.runs[self.adopted], self.latest[self.adopted]
        log.info("the live feed begins where a replay has ended, and takes it as its history")
        return True

    def expire(self, runs: Keys, times: Floats, now: float) -> None:
        """Free what these scored transactions no longer need. The live clock never passes `now`.

        The store can hold much later events, if another scorer was ahead when it was restored.
        """
        for run in runs[:1] if (runs == runs[0]).all() else np.unique(runs):
            clock = float(np.median(times[runs == run]))
            self._store.run(int(run)).expire(min(clock, now if run == LIVE_RUN else math.inf))

    def evict(self) -> list[int]:
        """Forget the replays that have been silent for longest, and return them."""
        evicted = [run for run in self.latest if run != LIVE_RUN][:-REPLAYS]
        waiting = [run for run in self._store.runs if run != LIVE_RUN and run not in self.latest]
        for run in evicted + waiting[:-WAITING_REPLAYS]:
            self._store.runs.pop(run, None)
            self.latest.pop(run, None)
        return evicted
