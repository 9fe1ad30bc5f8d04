"""The latest entry for each of the newest keys, in 25 bytes a key."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_PENDING = 200_000


class Entries(NamedTuple):
    """Columns of one length. A key is a 64-bit hash that holds in this process only."""

    keys: NDArray[np.int64]
    stamps: NDArray[np.int64]
    marks: NDArray[np.int8]
    amounts: NDArray[np.float64]

    @classmethod
    def of(cls, rows: Sequence[tuple[Hashable, int, int, float | None]]) -> "Entries":
        """From rows of a name, a Kafka timestamp, a small number and an amount."""
        names, stamps, marks, amounts = zip(*rows, strict=True) if rows else [()] * 4
        return cls(
            np.fromiter(map(hash, names), np.int64, len(rows)),
            np.array(stamps, np.int64),
            np.array(marks, np.int8),
            np.array(amounts, np.float64),
        )

    def pick(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "Entries":
        return Entries._make(column[which] for column in self)

    def find(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Where each key belongs among entries that are sorted by key, and whether it is there."""
        places = np.searchsorted(self.keys, keys)
        if not len(self.keys):
            return places, np.zeros(len(keys), np.bool_)
        return places, self.keys.take(places, mode="clip") == keys

    def mark_of(self, name: Hashable) -> int | None:
        (place,), (found,) = self.find(np.array([hash(name)], np.int64))
        return int(self.marks[place]) if found else None


class Ledger:
    """What it holds depends on the entries' stamps, not on the order or batches they came in.

    Of two entries with one key and one stamp, the one added later stands.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.additions = 0
        self.horizon: int | None = None
        """Entries stamped up to here have made way for newer ones."""
        self._held = Entries.of([])
        self._pending: list[Entries] = []
        self._settled = 0

    def add(self, entries: Entries) -> None:
        if len(entries.keys):
            self._pending.append(entries)
            self.additions += len(entries.keys)
        if self.additions - self._settled >= MOST_PENDING or len(self._pending) >= 1000:
            self.entries()

    def entries(self) -> Entries:
        """Sorted by key, and good until the next call."""
        if self._pending:
            self._merge(_latest(self._pending))
            self._forget()
            self._pending, self._settled = [], self.additions
        return self._held

    def _merge(self, new: Entries) -> None:
        if self.horizon is not None:
            new = new.pick(new.stamps > self.horizon)
        places, known = self._held.find(new.keys)
        replacing = np.flatnonzero(known)
        replacing = replacing[new.stamps[replacing] >= self._held.stamps[places[replacing]]]
        pairs: list[tuple[Any, Any]] = list(zip(self._held, new, strict=True))
        for held, column in pairs:
            held[places[replacing]] = column[replacing]
        self._held = Entries._make(
            np.insert(held, places[~known], column[~known]) for held, column in pairs
        )

    def _forget(self) -> None:
        stamps = self._held.stamps
        if (excess := len(stamps) - self.capacity) > 0:
            self.horizon = int(np.partition(stamps, excess - 1)[excess - 1])
            self._held = self._held.pick(stamps > self.horizon)


def _latest(batches: list[Entries]) -> Entries:
    """Each key's last entry, sorted by key."""
    entries = Entries._make(map(np.concatenate, zip(*batches, strict=True)))
    entries = entries.pick(np.lexsort((entries.stamps, entries.keys)))
    return entries.pick(np.append(entries.keys[1:] != entries.keys[:-1], True))
