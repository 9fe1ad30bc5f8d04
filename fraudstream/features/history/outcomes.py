"""Features of each entity from the outcomes that were known at a transaction's time.

Everything goes by `known_at`: a window holds the outcomes that became known in it, and days are
counted from then. Frauds "in a row" are those known after the last genuine outcome, and their days
run from the first of them. With no outcome a rate or a mean is 0, and "never" is as many days as
the longest window has.

Of one transaction's outcomes, the first counts. Another with the same label is a repeat, unless it
is known a whole longest window later; one known before the last that counted is ignored. One with
the other label is a correction, though of two known at once the fraud stands. From its own
`known_at` a correction takes the earlier one's place in counts and rates; for the other features it
is the latest news, and the earlier one stays.
"""

from collections.abc import Mapping
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.history.batches import (
    LIVE_RUN,
    PARTS,
    Floats,
    FullOutcomes,
    Integers,
    Keys,
    hashed,
    in_parts,
    within,
)
from fraudstream.features.history.key_table import KeyTable
from fraudstream.features.history.spec import DAY, HistorySpec
from fraudstream.features.history.timelines import Timelines, floor_of
from fraudstream.model.fingerprints import mix

WAITING_RUNS = 64
"""Of the replays that no partition holds, `forget` spares this many: those heard from last."""

LATEST = np.dtype([("known_at", "f8"), ("scope", "i8"), ("label", "?"), ("heard", "?")])


class OutcomeStore:
    def __init__(self, spec: HistorySpec) -> None:
        self._spec = spec
        self._windows = np.array(spec.windows)
        self._known = Timelines()
        """For each entity and label, when outcomes became known."""
        self._withdrawn = Timelines()
        """For those and each window: when one was corrected, and when it would have left."""
        self._losses = Timelines(with_amounts=True)
        """The frauds again, with their amounts."""
        self._latest = KeyTable(LATEST)
        self._new_scopes = count(1)
        self._scopes: dict[int, int] = {}
        self._pending: list[tuple[Keys, Integers, Floats]] = []
        self._swept_at: Mapping[int, float] = {}
        self.has_forgotten = False

    @property
    def nbytes(self) -> int:
        pending = sum(column.nbytes for part in self._pending for column in part)
        return pending + sum(
            e.nbytes for e in (self._known, self._withdrawn, self._losses, self._latest)
        )

    def learn(self, outcomes: FullOutcomes) -> None:
        amounts = None if self._spec.amount is None else in_parts(outcomes.amounts)
        runs, run_of = np.unique(hashed(outcomes.runs), return_inverse=True)
        for run in runs.tolist():
            self._scopes[run] = self._scopes.pop(run, 0) or next(self._new_scopes)
        scopes = np.array([self._scopes[run] for run in runs.tolist()])[run_of]
        labels = np.asarray(outcomes.labels, np.bool_)
        # No transaction may see its own label.
        known_at = np.maximum(outcomes.known_at, np.nextafter(outcomes.times, np.inf))
        ids, entities = hashed(outcomes.ids), np.array([hashed(each) for each in outcomes.entities])
        # Row numbers serve as ids too, so only the card tells two files' transactions apart.
        ids = np.where(ids == 0, ids, ids + mix(entities[0]))
        counted, replaced = self._sift(ids, scopes, labels, known_at)
        keys = self._keys(scopes, entities)
        rows = np.arange(len(labels))
        for of_entity in keys:
            news = of_entity[labels.astype(np.intp), rows]
            self._pending.append((news[counted], scopes[counted], known_at[counted]))
            if amounts is not None and (lost := counted & labels).any():
                self._losses.add(news[lost], scopes[lost], known_at[lost], amounts[lost])
            for window, length in enumerate(self._windows):
                fixed = (known_at < replaced + length).nonzero()[0]
                if len(fixed):
                    old = of_entity[(~labels[fixed]).astype(np.intp), fixed]
                    corrected, leaving = _edge_keys(old, window)
                    self._withdrawn.add(corrected, scopes[fixed], known_at[fixed])
                    self._withdrawn.add(leaving, scopes[fixed], replaced[fixed] + length)

    def features(self, runs: Keys, entities: Keys, times: Floats, floors: Floats) -> list[Floats]:
        """`entities` is `[entity, row]`. A row sees nothing known at or before its floor."""
        self._settle()
        distinct, run_of = np.unique(runs, return_inverse=True)
        scopes = np.array([self._scopes.get(run, 0) for run in distinct.tolist()])[run_of]
        keys = self._keys(scopes, entities)
        known = self._known
        start, stop = known.find(keys)
        stop = known.after(start, np.where(entities[:, None] == 0, start, stop), times)
        edges = np.maximum(times - self._windows[:, None], floors)
        firsts = known.after(start, stop, edges[:, None, None])
        counts = stop - firsts  # [window, entity, label, row]
        last = np.where(counts[-1] > 0, known.times[stop - 1], -np.inf)
        if len(self._withdrawn):
            counts = np.maximum(counts - self._corrections(keys, times), 0)
        totals = counts.sum(axis=2)
        rates = counts[:, :, 1] / np.maximum(totals, 1)
        days = np.minimum(times - last, self._spec.longest) / DAY
        first_in_row = known.after(firsts[-1, :, 1], stop[:, 1], last[:, 0])
        in_row = stop[:, 1] - first_in_row
        age = np.where(in_row > 0, times - known.times.take(first_in_row, mode="clip"), 0) / DAY
        measures = [*totals, *rates, days[:, 1], days[:, 0], in_row, age]
        if self._spec.amount is not None:
            start, stop = self._losses.find(keys[:, 1])
            stop = self._losses.after(start, np.where(entities == 0, start, stop), times)
            start = self._losses.after(start, stop, edges[-1])
            measures.append(self._losses.sums(start, stop) / np.maximum(stop - start, 1) / PARTS)
        return [measure[entity] for entity in range(len(entities)) for measure in measures]

    def forget(self, floors: Mapping[int, float]) -> None:
        """Let go of what was known at or before its run's floor. `floors` has each held run."""
        waiting = [run for run in self._scopes if run not in floors and run != LIVE_RUN]
        for run in islice(waiting, max(len(waiting) - WAITING_RUNS, 0)):
            del self._scopes[run]
            self.has_forgotten = True
        if not self.has_forgotten and max(floors.values(), default=-np.inf) == -np.inf:
            return
        if sum(len(keys) for keys, _, _ in self._pending) > len(self._known):
            self._settle()
        moved_on = any(
            floor > self._swept_at.get(run, -np.inf) + self._spec.longest
            for run, floor in floors.items()
            if run in self._scopes
        )
        if not (moved_on or self._known.needs_sweeping):
            return
        self._settle()
        self._swept_at = floors
        by_scope = {scope: floors.get(run, -np.inf) for run, scope in self._scopes.items()}
        self.has_forgotten |= any(floor > -np.inf for floor in by_scope.values())
        for timelines in (self._known, self._withdrawn, self._losses):
            timelines.sweep(by_scope)
        slots = self._latest.keys.nonzero()[0]
        latest = self._latest.rows[slots]
        repeatable = latest["known_at"] + self._spec.longest > floor_of(latest["scope"], by_scope)
        self._latest.keep(slots[repeatable])

    def _settle(self) -> None:
        """A backlog that is read in any order is sorted once, not once for each batch."""
        if self._pending:
            self._known.add(*map(np.concatenate, zip(*self._pending, strict=True)))
            self._pending = []

    def _keys(self, scopes: Integers, entities: Keys) -> Keys:
        """As `[entity, label, row]`."""
        kinds = np.arange(2 * len(entities)).reshape(-1, 2, 1)
        return within(scopes * kinds.size + kinds, entities[:, None])

    def _sift(
        self, ids: Keys, scopes: Integers, labels: NDArray[np.bool_], known_at: Floats
    ) -> tuple[NDArray[np.bool_], Floats]:
        """Which outcomes count, and for a correction when the one it replaces was known."""
        keys, key_of, copies = np.unique(
            within(scopes, ids), return_inverse=True, return_counts=True
        )
        slots = self._latest.claim(keys)[key_of]
        latest = self._latest.rows
        counted = ~latest["heard"][slots] & (copies[key_of] == 1) | (ids == 0)
        first = np.ones(len(ids), LATEST)
        first["known_at"], first["scope"], first["label"] = known_at, scopes, labels
        latest[slots[counted]] = first[counted]
        replaced = np.full(len(ids), -np.inf)
        for row in (~counted).nonzero()[0].tolist():
            then, _, label, heard = latest.item(slots[row])
            corrects = (
                heard and label != labels[row] and (known_at[row], labels[row]) > (then, label)
            )
            if corrects or not heard or known_at[row] >= then + self._spec.longest:
                counted[row], latest[slots[row]] = True, first[row]
                replaced[row] = then if corrects else -np.inf
        return counted, replaced

    def _corrections(self, keys: Keys, times: Floats) -> Integers:
        """How many outcomes in each window have been corrected by now."""
        edges = np.array([_edge_keys(keys, window) for window in range(len(self._windows))])
        start, stop = self._withdrawn.find(edges)
        ahead = stop - self._withdrawn.after(start, stop, times)
        return ahead[:, 1] - ahead[:, 0]


def _edge_keys(keys: Keys, window: int) -> tuple[Keys, Keys]:
    return within(np.array([2 * window]), keys), within(np.array([2 * window + 1]), keys)
