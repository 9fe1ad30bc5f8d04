"""A bounded table that keeps the latest entry for each key, in 49 bytes per key."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_PENDING = 200_000
OFFSET_BITS = 48
NO_POSITION = -1


def position(partition: int, offset: int) -> int:
    """A message's partition and offset as one number."""
    return (partition % 2**14) << OFFSET_BITS | offset % (1 << OFFSET_BITS)


class Entry(NamedTuple):
    name: Hashable
    timestamp: int
    """The Kafka timestamp, in milliseconds."""
    code: int
    """For example, a label."""
    amount: float | None = None
    run: str = ""
    time: float | None = None
    """The transaction's own time, in seconds."""
    position: int = NO_POSITION


class Entries(NamedTuple):
    """The columns of `Entry`. Names and runs are hashes that are valid only in this process."""

    keys: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    codes: NDArray[np.int8]
    amounts: NDArray[np.float64]
    runs: NDArray[np.int64]
    times: NDArray[np.float64]
    positions: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[Entry]) -> "Entries":
        columns = zip(*rows, strict=True) if rows else [()] * len(cls._fields)
        names, timestamps, codes, amounts, runs, times, positions = columns
        return cls(
            np.fromiter(map(hash, names), np.int64, len(rows)),
            np.array(timestamps, np.int64),
            np.array(codes, np.int8),
            np.array(amounts, np.float64),
            np.fromiter(map(hash, runs), np.int64, len(rows)),
            np.array(times, np.float64),
            np.array(positions, np.int64),
        )

    def pick(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "Entries":
        return Entries._make(column[which] for column in self)

    def find(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Where each key belongs among entries that are sorted by key, and whether it is there."""
        places = np.searchsorted(self.keys, keys)
        if not len(self.keys):
            return places, np.zeros(len(keys), np.bool_)
        return places, self.keys.take(places, mode="clip") == keys

    def code_of(self, name: Hashable) -> int | None:
        (place,), (found,) = self.find(np.array([hash(name)], np.int64))
        return int(self.codes[place]) if found else None


class LatestByKey:
    """The content depends on the entries' timestamps, not on the order in which they arrive.

    If two entries have the same key and timestamp, the one that was added later is kept.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.additions = 0
        self.evicted_up_to: int | None = None
        """Entries with a timestamp up to this one were evicted."""
        self._entries = Entries.of([])
        self._pending: list[Entries] = []
        self._merged = 0

    def add(self, entries: Entries) -> None:
        if len(entries.keys):
            self._pending.append(entries)
            self.additions += len(entries.keys)
        if self.additions - self._merged >= MAX_PENDING or len(self._pending) >= 1000:
            self.entries()

    def entries(self) -> Entries:
        """The entries, sorted by key. They are valid until the next call."""
        if self._pending:
            self._merge(latest(self._pending))
            self._evict()
            self._pending, self._merged = [], self.additions
        return self._entries

    def _merge(self, new: Entries) -> None:
        if self.evicted_up_to is not None:
            new = new.pick(new.timestamps > self.evicted_up_to)
        places, known = self._entries.find(new.keys)
        replacing = np.flatnonzero(known)
        replacing = replacing[
            new.timestamps[replacing] >= self._entries.timestamps[places[replacing]]
        ]
        pairs: list[tuple[Any, Any]] = list(zip(self._entries, new, strict=True))
        for held, column in pairs:
            held[places[replacing]] = column[replacing]
        self._entries = Entries._make(
            np.insert(held, places[~known], column[~known]) for held, column in pairs
        )

    def _evict(self) -> None:
        timestamps = self._entries.timestamps
        if (excess := len(timestamps) - self.capacity) > 0:
            self.evicted_up_to = int(np.partition(timestamps, excess - 1)[excess - 1])
            self._entries = self._entries.pick(timestamps > self.evicted_up_to)


def latest(batches: list[Entries]) -> Entries:
    """Each key's last entry, sorted by key."""
    entries = Entries._make(map(np.concatenate, zip(Entries.of([]), *batches, strict=True)))
    entries = entries.pick(np.lexsort((entries.timestamps, entries.keys)))
    return entries.pick(np.append(entries.keys[1:] != entries.keys[:-1], True)[: len(entries.keys)])
