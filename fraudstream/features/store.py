"""The feature store that training, `predict`, `evaluate` and the stream share.

`add` and `add_outcomes` update it, and `read` changes nothing. Importing this module loads numba.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Indexes, Selection, Texts
from fraudstream.features.computed_slots import ComputedSlot
from fraudstream.features.lookups import Lookups
from fraudstream.features.migrated_cards import MigratedCards
from fraudstream.features.plan import THOUSANDTHS, WindowPlan
from fraudstream.features.values import ValueReader, WindowValues
from fraudstream.features.windows.events import Events, Flags, Floats, Integers, Keys, Outcomes
from fraudstream.features.windows.hashing import hashed, hashed_ids
from fraudstream.features.windows.released import thousandths
from fraudstream.features.windows.store import WindowStore

LIVE_RUN = 0
"""The hash of the run of messages that name none."""
ROWS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class AddedRows:
    """What the store made of each row of a batch. It is valid until the next `expire`."""

    events: Events
    runs: Keys
    rows: Integers
    repeats: Flags
    """The transactions that the store had already. They count once, and do not alert again."""

    def __getitem__(self, rows: Selection) -> "AddedRows":
        return AddedRows(self.events[rows], self.runs[rows], self.rows[rows], self.repeats[rows])

    def events_by_run(self) -> Iterator[tuple[int, Events]]:
        """For a changelog. `FeatureStore.restore` takes them back."""
        return ((run, self.events[rows]) for run, rows in _by_run(self.runs))


class FeatureStore:
    """The history of a feed, kept apart for each run. Not thread-safe.

    A row is answered as of its own time and id, from all that has been added. So add every row of
    one time before you read any of them.
    """

    def __init__(self, plan: WindowPlan, keep: float = 0.0) -> None:
        """Events are kept for `keep` seconds even if no window needs them."""
        self.runs: dict[int, WindowStore] = {}
        """By the hash of the run's name. Delete an entry to forget that run."""
        self.plan, self._keep = plan, max(keep, plan.keep)
        self._migrated: dict[int, MigratedCards] = {}
        self.define(plan)

    def define(self, plan: WindowPlan) -> None:
        """Change the windows. New ones are filled from the events that are kept."""
        if plan.label_delay != self.plan.label_delay:
            raise ValueError("another label delay needs a new store")
        is_new = (plan.computed, plan.tables) != (self.plan.computed, self.plan.tables)
        self.plan, self._reader = plan, ValueReader(plan.slots.values(), plan.clock)
        # An outcome repeats only some fields, so what is computed from fields could be wrong.
        self._plain = {name: slot for name, slot in plan.slots.items() if slot.root.op == "COLUMN"}
        self._plain_reader = ValueReader(self._plain.values(), plan.clock)
        lookups = Lookups(plan.tables)
        self._computed = {name: ComputedSlot(each, lookups) for name, each in plan.computed.items()}
        for store in self.runs.values():
            store.define(plan.definitions)
            if is_new:
                self._compute_again(store)

    def add(self, batch: Batch, fallback_ids: Keys | None = None) -> AddedRows:
        """Add transactions. Where rows can lack an id, `fallback_ids` must tell them apart."""
        assert batch.times is not None
        ids = hashed_ids(batch.ids)
        if fallback_ids is not None:
            ids = np.where(ids == 0, fallback_ids, ids)
        slots = _by_kind(self.plan.slots, self._reader.read(batch))
        events, runs = Events(batch.times, ids, *slots), _run_hashes(batch.runs)
        rows, repeats = np.empty(len(batch), np.int64), np.empty(len(batch), np.bool_)
        for run, part in _by_run(runs):
            if run in self._migrated:
                self._add_migrated(run, batch.field(batch.roles.entities[0])[part])
            rows[part], repeats[part] = self.run(run).add(self._with_computed(events[part]))
        return AddedRows(events, runs, rows, repeats)

    def restore(self, run: int, events: Events) -> None:
        """Add events from a changelog, in any order."""
        self.run(run).add(self._with_computed(events))
        if len(events) and not events.ids.any() and len(events.keys) == 1:
            self._migrated.setdefault(run, MigratedCards()).hold(events)

    def overwrite(self, added: AddedRows, slot: str, values: Floats) -> None:
        """Give these rows other values in a computed slot. Only training needs this."""
        for run, part in _by_run(added.runs):
            sources = self._computed[slot].sources
            self.runs[run].set_values(slot, added.rows[part], values[part], sources)

    def add_outcomes(self, batch: Batch, known_at: Floats) -> None:
        """Add the labels of a batch. Each row needs an id; any of its fields may be missing."""
        assert batch.labels is not None
        described = Events(
            batch.times if batch.roles.time in batch.fields else np.full(len(batch), np.nan),  # type: ignore[arg-type]
            hashed_ids(batch.ids),
            *_by_kind(self._plain, self._plain_reader.read(batch)),
        )
        for run, part in _by_run(_run_hashes(batch.runs)):
            of, frauds = described[part], batch.labels[part] == 1
            outcomes = Outcomes(of.ids, frauds, known_at[part], of.times, of.keys, of.values)
            self.run(run).add_outcomes(outcomes)

    def read(self, added: AddedRows) -> WindowValues:
        """The value of every window function for these rows."""
        definitions, parts = self.plan.definitions, list(_by_run(added.runs))
        values = np.empty((len(definitions), len(added.rows)))
        lacking = np.empty(len(added.rows))
        partial = {each: np.empty(len(added.rows), np.bool_) for each in self.plan.of_rules}
        for run, part in parts:
            found = self.runs[run].read(added.rows[part]).T
            if len(parts) == 1:
                values = found
            else:
                values[:, part] = found
            times = added.events.times[part]
            lacking[part] = self.lacking(times, run)
            for definition, flags in partial.items():
                flags[part] = times < self.runs[run].complete_from(definition)
        return WindowValues(self.plan.places, values, added.repeats, lacking, partial)

    def lacking(self, times: Floats, run: int = LIVE_RUN, plan: WindowPlan | None = None) -> Floats:
        """The seconds from each time until the windows are full, or 0 if they are full already."""
        return np.maximum(self.complete_from(run, plan) - times, 0.0)

    def complete_from(self, run: int = LIVE_RUN, plan: WindowPlan | None = None) -> float:
        """The event time from which the model's windows, or those of another plan, are full."""
        plan, store = plan or self.plan, self.run(run)
        return max(
            (
                store.complete_from(each) - max(0.0, plan.history_for(each) - plan.warm_up)
                for each in plan.slowest_to_fill
            ),
            default=-math.inf,
        )

    def expire(self, now: float = math.inf) -> None:
        """Free the events that no window needs. Call it after each batch has been read."""
        for store in self.runs.values():
            store.expire(now)

    def run(self, run: int) -> WindowStore:
        if run not in self.runs:
            self._migrated.pop(run, None)
            plan = self.plan
            self.runs[run] = WindowStore(
                plan.definitions, label_delay=plan.label_delay, keep=self._keep
            )
        return self.runs[run]

    def _with_computed(self, events: Events) -> Events:
        computed = {
            name: slot.values(events)
            for name, slot in self._computed.items()
            if slot.can_read(events)
        }
        return replace(events, values={**events.values, **computed}) if computed else events

    def _compute_again(self, store: WindowStore) -> None:
        for first in range(0, len(store) if self._computed else 0, ROWS_AT_ONCE):
            rows = np.arange(first, min(first + ROWS_AT_ONCE, len(store)))
            events = store.events(rows)
            for name, slot in self._computed.items():
                if slot.can_read(events):
                    store.set_values(name, rows, slot.values(events), slot.sources)

    def _add_migrated(self, run: int, cards: Texts) -> None:
        store, migrated = self.run(run), self._migrated[run]
        if migrated.last_time <= store.expired_until:
            del self._migrated[run]
        elif (events := migrated.claim(cards)) is not None:
            store.add(events)


def _by_kind(
    slots: Iterable[str], columns: Iterable[NDArray[Any]]
) -> tuple[dict[str, Keys], dict[str, Floats]]:
    """The slots that hold keys, and those that hold values."""
    keys, values = {}, {}
    for name, column in zip(slots, columns, strict=True):
        if column.dtype == np.uint64:
            keys[name] = column
        else:
            values[name] = thousandths(column) if name.startswith(THOUSANDTHS) else column
    return keys, values


def _run_hashes(runs: Texts) -> Keys:
    names = runs.tolist()
    if names and names.count(names[0]) == len(names):
        return hashed(names[:1]).repeat(len(names))
    return hashed(runs)


def _by_run(runs: Keys) -> Iterator[tuple[int, Indexes | slice]]:
    if len(runs) and (runs == runs[0]).all():
        yield int(runs[0]), slice(None)
    else:
        for run in np.unique(runs):
            yield int(run), np.flatnonzero(runs == run)
