"""The state behind the window features of one feed."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fraudstream.features.spec import DAY, OUTCOME_WAIT
from fraudstream.features.windows.definitions import FUNCTIONS, Definition
from fraudstream.features.windows.events import Events, Flags, Floats, Integers, Keys, Outcomes
from fraudstream.features.windows.history import EntityHistory
from fraudstream.features.windows.kernels import TIME
from fraudstream.features.windows.labels import Labels
from fraudstream.features.windows.table import TransactionTable

CLOCK_EVENTS = 1024
"""The clock is the median time of this many latest events, so that stray times cannot move it."""
EARLIEST_TIMES = 64
ROWS_AT_ONCE = 8192


class Added(NamedTuple):
    rows: Integers
    """What to give to `read`. These numbers hold until the next `expire`."""
    repeats: Flags
    """The events that the store already had: the same id and time, and no slot that differs."""


class WindowStore:
    """Keeps events and outcomes, and answers for any event as of its own time and id.

    An answer depends only on what has been added, and not on its order or its batches. An event
    that is up to `lateness` behind the others finds its whole history; a later one finds what is
    left. An outcome with only an id counts if it is known within `outcome_wait` of its transaction.
    Events are kept for `keep` seconds even if no definition needs them. Not thread-safe.
    """

    def __init__(
        self,
        definitions: Iterable[Definition],
        *,
        label_delay: float = 7 * DAY,
        outcome_wait: float = OUTCOME_WAIT,
        lateness: float = DAY,
        keep: float = 0.0,
    ) -> None:
        self._delay = label_delay if math.isfinite(label_delay) else 0.0
        self._wait, self._lateness, self._keep = max(outcome_wait, self._delay), lateness, keep
        self._table = TransactionTable()
        self._labels = Labels(self._table, float(label_delay), self._wait)
        self.expired_until = -math.inf
        """The time of the latest event that was freed. Store it, and set it after a restore."""
        self._lacking_until: dict[str, float] = {}
        self._earliest = np.array([math.inf])
        self._start = math.inf
        self._next_check = CLOCK_EVENTS
        self.define(definitions)

    def __len__(self) -> int:
        return self._table.size

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._labels.nbytes

    @property
    def retention(self) -> float:
        """For how many seconds events are kept."""
        needs = (d.reach + self._wait * d.uses_outcomes for d in self.definitions)
        return max(self._keep, max(needs, default=0.0)) + self._lateness

    def define(self, definitions: Iterable[Definition]) -> None:
        """Replace the definitions. New ones are filled from the events that are kept."""
        self.definitions = tuple(definitions)
        for entity in self._table.indexes.keys() - {d.key_slots for d in self.definitions}:
            del self._table.indexes[entity]

    def add(self, events: Events) -> Added:
        if not np.isfinite(events.times).all():
            raise ValueError("every event needs a finite time")
        table, slots = self._table, {*events.keys, *events.values}
        for slot in slots - self._lacking_until.keys():
            self._lacking_until[slot] = _end(table.times)
        for slot in self._lacking_until.keys() - slots:
            self._lacking_until[slot] = max(self._lacking_until[slot], _end(events.times))
        if len(early := events.times[events.times < self._earliest[-1]]):
            self._earliest = np.unique(np.append(self._earliest, early))[:EARLIEST_TIMES]
            self._start = _start(self._earliest)
        size, rows = table.size, table.add(events)
        if table.size - size == len(rows):
            return Added(rows, np.zeros(len(rows), np.bool_))
        return Added(rows, rows <= np.maximum.accumulate(np.append(size - 1, rows[:-1])))

    def events(self, rows: Integers) -> Events:
        return self._table.events(rows)

    def set_values(self, slot: str, rows: Integers, values: Floats, sources: Iterable[str]) -> None:
        """Write a slot of kept events anew. It is as complete as the slots that it came from."""
        self._table.set_values(slot, rows, values)
        self._lacking_until[slot] = max(map(self._lacking_until.__getitem__, sources))

    def add_outcomes(self, outcomes: Outcomes) -> None:
        """Outcomes may come in any order, also before their transactions."""
        if not (np.isfinite(outcomes.known_at).all() and outcomes.ids.all()):
            raise ValueError("every outcome needs an id and a finite known_at")
        self._labels.add(outcomes)

    def read(self, rows: Integers, definitions: Sequence[Definition] | None = None) -> Floats:
        """The features as `[row, definition]`, with NaN for null and for a missing entity."""
        definitions = self.definitions if definitions is None else definitions
        columns = np.empty((len(definitions), len(rows)))
        if len(rows) and any(d.uses_outcomes for d in definitions):
            self._labels.update(self._table.times[rows].max())
        for at in range(0, len(rows), ROWS_AT_ONCE):
            part = slice(at, at + ROWS_AT_ONCE)
            self._fill(columns[:, part], np.ascontiguousarray(rows[part], np.int64), definitions)
        return columns.T

    def latest(self, entity: str, rows: Integers, count: int) -> tuple[Flags, Events]:
        """For each row, the last `count` events of its entity, ending with its own.

        The mask is `[row, count]`, and the events are those of its true cells.
        """
        span = EntityHistory(self._table, self._labels, (entity,), rows).window(math.inf)
        places = span.stop[:, None] + np.arange(-count, 0)
        exists = places >= span.first[:, None]
        return exists, self._table.events(span.rows_at(places[exists]))

    def times_of(self, ids: Keys) -> Floats:
        """The time of the kept event with each id, or NaN if there is none."""
        rows = self._table.match(Events(np.full(len(ids), np.nan), ids))
        return np.where(rows >= 0, self._table.numbers[rows, TIME], np.nan)

    def complete_from(self, definition: Definition) -> float:
        """The event time from which the definition has all the history that it looks at."""
        slots = [*definition.key_slots, *([definition.value] if definition.value else [])]
        since = max(self._lacking_until.get(slot, math.inf) for slot in slots)
        since, expired = max(since, self._start), self.expired_until
        if definition.uses_outcomes:
            since, expired = since + self._delay, expired + self._wait
        return max(since, expired) + definition.reach

    def mark_gap(self, until: float) -> None:
        """Say that events before this time are missing, so that `complete_from` counts from it."""
        self._lacking_until = {slot: max(at, until) for slot, at in self._lacking_until.items()}

    def expire(self, now: float = math.inf) -> None:
        """Free old events once they are a fifth of all. The clock never passes `now`."""
        times = self._table.times
        if len(times) < self._next_check:
            return
        cutoff = min(float(np.median(times[-CLOCK_EVENTS:])), now) - self.retention
        old = times <= cutoff
        if 5 * np.count_nonzero(old) >= len(times):
            self.expired_until = max(self.expired_until, float(times[old].max()))
            self._table.drop_until(cutoff)
            self._labels.drop_until(cutoff)
        self._next_check = max(len(self) + len(self) // 32, CLOCK_EVENTS)

    def _fill(self, columns: Floats, rows: Integers, definitions: Sequence[Definition]) -> None:
        by_entity: dict[tuple[str, ...], list[int]] = {}
        for number, definition in enumerate(definitions):
            by_entity.setdefault(definition.key_slots, []).append(number)
        for entity, numbers in by_entity.items():
            history = EntityHistory(self._table, self._labels, entity, rows)
            for number in numbers:
                definition = definitions[number]
                columns[number] = FUNCTIONS[definition.function].compute(history, definition)
            if not history.keys.all():
                columns[np.ix_(numbers, history.keys == 0)] = np.nan


def _start(earliest: Floats) -> float:
    """When the feed began. A few stray events, with a very long pause after them, do not count."""
    if earliest[-1] == math.inf:
        return float(earliest[0])
    pauses = np.diff(earliest)
    long = (pauses > max(DAY, 1000 * np.median(pauses))).nonzero()[0]
    return float(earliest[long[-1] + 1 if len(long) else 0])


def _end(times: Floats) -> float:
    """The last time, without stray ones that lie over a year after the median."""
    return float(times[times <= np.median(times) + 365 * DAY].max()) if len(times) else -math.inf
