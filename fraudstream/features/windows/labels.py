"""What was known about each transaction's label at any time.

A transaction's label is that of its outcome with the latest `known_at`, and a fraud wins a tie.
With no outcome by the end of the label delay, it is genuine from then on. Those transactions are
counted in their own table, so only the exceptions are stored here.
"""

import heapq
from enum import IntEnum
from itertools import count

import numpy as np

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Events, Flags, Floats, Integers, Keys, Outcomes
from fraudstream.features.windows.index import Span
from fraudstream.features.windows.kernels import ID
from fraudstream.features.windows.table import EventTable, TransactionTable

# Slots of our own. The null character keeps them apart from the caller's.
LABEL, PAID_AT, KIND, REPLACES = "\0label", "\0time", "\0kind", "\0replaces"


class EntryKind(IntEnum):
    """The kinds of entries. Each entity has a timeline for each."""

    GENUINE = 1
    FRAUD = 2
    NO_LONGER_GENUINE = 3
    """A correction. Its slot `REPLACES` says when the old label became known."""
    NO_LONGER_FRAUD = 4
    NO_DEFAULT = 5
    """The label delay of a transaction ends here, but it does not become genuine by that."""


class Labels:
    def __init__(self, transactions: TransactionTable, delay: float, wait: float) -> None:
        self.delay, self._wait, self._transactions = delay, wait, transactions
        self._waiting: list[tuple[float, int, Events]] = []
        """A heap of sorted batches of outcomes that no transaction could have seen yet."""
        self._batch_numbers = count()
        self._outcomes, self._entries = EventTable(), EventTable()
        self._transactions_seen = self._outcomes_seen = 0
        self.kinds_entered: set[int] = set()
        """A feed of chargebacks has few kinds of entries, and the others need no search."""

    @property
    def nbytes(self) -> int:
        waiting = sum(len(e) * 8 * (2 + len(e.keys) + len(e.values)) for *_, e in self._waiting)
        return waiting + self._outcomes.nbytes + self._entries.nbytes

    def add(self, outcomes: Outcomes) -> None:
        times = np.full(len(outcomes.ids), np.nan) if outcomes.times is None else outcomes.times
        values = {**outcomes.values, LABEL: outcomes.labels.astype(np.float64), PAID_AT: times}
        batch = Events(outcomes.known_at, outcomes.ids, outcomes.keys, values)
        self._put_aside(batch[batch.times.argsort(kind="stable")])

    def update(self, until: float) -> None:
        """Make the entries right for all times up to this one."""
        self._take_in(until)
        transactions, outcomes = self._transactions, self._outcomes
        new_ids = transactions.cells[self._transactions_seen : transactions.size, ID].copy()
        if not new_ids.all() or not self._has_every_slot():
            unnamed = transactions.events((new_ids == 0).nonzero()[0] + self._transactions_seen)
            self._enter(unnamed, EntryKind.NO_DEFAULT, unnamed.times + self.delay)
        if outcomes.size:
            by_id = outcomes.index(())
            ids = new_ids[by_id.timelines(outcomes, new_ids).sizes > 0]
            ids = np.append(ids, outcomes.cells[self._outcomes_seen : outcomes.size, ID])
            if len(ids):
                ids = np.sort(ids)
                ids = ids[np.append(True, ids[1:] != ids[:-1])]
                self._withdraw(ids)
                self._resolve(outcomes.events(by_id.timelines(outcomes, ids).all_rows()))
        self._transactions_seen, self._outcomes_seen = transactions.size, outcomes.size

    def timelines(self, entity: tuple[str, ...], keys: Keys, kind: EntryKind) -> Span:
        keys = keys.copy()
        kernels.combine(keys, np.full(len(keys), kind, np.uint64))
        return self._entries.index((*entity, KIND)).timelines(self._entries, keys)

    def drop_until(self, time: float) -> None:
        """Follow the transactions' expiry. One transaction's outcomes expire together."""
        self._take_in(time)
        old, self._outcomes, self._entries = self._outcomes, EventTable(), EventTable()
        ids = old.cells[: old.size, ID].copy()
        timelines = old.index(()).timelines(old, ids)
        self._outcomes.append(
            old.events((timelines.time_at(timelines.stop - 1) > time).nonzero()[0])
        )
        self._transactions_seen = self._outcomes_seen = 0

    def _put_aside(self, batch: Events) -> None:
        if len(batch):
            heapq.heappush(self._waiting, (batch.times[0], next(self._batch_numbers), batch))

    def _take_in(self, until: float) -> None:
        while self._waiting and self._waiting[0][0] <= until:
            batch = heapq.heappop(self._waiting)[2]
            due = batch.times.searchsorted(until, side="right")
            self._outcomes.append(batch[:due])
            self._put_aside(batch[due:])

    def _has_every_slot(self) -> bool:
        ours, theirs = self._entries, self._transactions
        return ours.keys.keys() >= theirs.keys.keys() and ours.values.keys() >= theirs.values.keys()

    def _withdraw(self, ids: Keys) -> None:
        """Take these transactions' entries out. Without their id and kind, no index lists them."""
        entries = self._entries
        rows = entries.index(()).timelines(entries, ids).all_rows()
        if len(rows):
            for entity in entries.indexes:
                entries.index(entity).remove(entries, entries.entity_keys(entity, rows), rows)
            entries.cells[rows, ID] = entries.cells[rows, entries.keys[KIND]] = 0

    def _resolve(self, outcomes: Events) -> None:
        """Make the entries of some transactions from all of their outcomes."""
        stated = outcomes.values[PAID_AT]
        rows = self._transactions.match(Events(stated, outcomes.ids, outcomes.keys))
        stored = self._transactions.events(np.maximum(rows, 0))
        found = rows >= 0
        paid_at = np.where(found, stored.times, stated)
        # No transaction may see its own label.
        known_at = np.fmax(outcomes.times, np.nextafter(paid_at, np.inf))
        overdue = known_at > paid_at + self._wait
        # An outcome that names no entity depends on a transaction, which is not kept for ever.
        describes = np.any([keys != 0 for keys in outcomes.keys.values()], axis=0)
        usable = (describes | (found & ~overdue)).nonzero()[0]

        keys, values = dict(outcomes.keys), dict(outcomes.values)
        for name, key in stored.keys.items():
            keys[name] = np.where(found & (key != 0), key, keys.get(name, np.uint64(0)))
        for name, value in stored.values.items():
            values[name] = np.where(found & ~np.isnan(value), value, values.get(name, np.nan))
        # Transactions that share an id are told apart by their row, or else by the first entity.
        owner = np.where(found, rows, next(iter(outcomes.keys.values()), outcomes.ids).view("i8"))
        order = np.lexsort(
            (values[LABEL][usable], known_at[usable], owner[usable], outcomes.ids[usable])
        )
        order = usable[order]
        news = Events(known_at, outcomes.ids, keys, values)[order]
        owner, found, overdue = owner[order], found[order], overdue[order]
        due = paid_at[order] + self.delay

        first = _starts(news.ids) | _starts(owner)
        first_row = np.maximum.accumulate(np.where(first, np.arange(len(news)), 0))
        fraud = news.values[LABEL] > 0
        outvoted = np.append((~first & ~_starts(news.times))[1:], False)[: len(news)]
        # A genuine outcome at the very end of the delay only confirms the default.
        in_time = (news.times < due) | ((news.times == due) & (fraud | outvoted))
        by_default = (found | overdue)[first_row] & ~in_time[first_row]
        exempt = first & found & ~by_default
        self._enter(news[exempt], EntryKind.NO_DEFAULT, due[exempt])
        default_at = np.where(by_default, np.where(found, due, -np.inf), np.nan)
        self._enter_changes(news[~outvoted], first.cumsum()[~outvoted], default_at[~outvoted])

    def _enter_changes(self, news: Events, transaction: Integers, default_at: Floats) -> None:
        """Enter the outcomes, in order, that differ from the label before them."""
        fraud, first = news.values[LABEL] > 0, _starts(transaction)
        changes = np.where(first, fraud | np.isnan(default_at), _starts(fraud))
        news, fraud, first = news[changes], fraud[changes], _starts(transaction[changes])
        replaces = np.where(first, default_at[changes], np.roll(news.times, 1))
        self._enter(news, np.where(fraud, EntryKind.FRAUD, EntryKind.GENUINE), news.times)
        fixes = ~np.isnan(replaces)
        kinds = np.where(fraud[fixes], EntryKind.NO_LONGER_GENUINE, EntryKind.NO_LONGER_FRAUD)
        self._enter(news[fixes], kinds, news.times[fixes], replaces[fixes])

    def _enter(
        self,
        of: Events,
        kind: EntryKind | Integers,
        times: Floats,
        replaces: Floats | float = np.nan,
    ) -> None:
        keys = {**of.keys, KIND: np.full(len(of), kind, np.uint64)}
        values = {**of.values, REPLACES: np.full(len(of), replaces)}
        self.kinds_entered.update(keys[KIND].tolist())
        self._entries.append(Events(times, of.ids, keys, values)[times < np.inf])


def _starts(column: kernels.Array) -> Flags:
    """Where a run of equal values begins."""
    starts = np.ones(len(column), np.bool_)
    starts[1:] = column[1:] != column[:-1]
    return starts
