"""Orders a table's rows by time for each entity, and aggregates any part of that order."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Floats, Integers, Keys
from fraudstream.features.windows.kernels import ADDING, LEAF, ROOM, SIZE, START, TIME

if TYPE_CHECKING:
    from fraudstream.features.windows.table import EventTable

FULLEST = 0.65
"""The share of a hash table's slots that may be in use."""


class EntityIndex:
    """For each entity, its rows in order, with a segment tree for each column that is summed."""

    def __init__(self) -> None:
        self.rows = 0
        """How many of the table's rows it has been given."""
        self.pool = np.zeros(1, np.int32)
        self._end = self._entities = 0
        self._keys: Keys = np.zeros(16, np.uint64)
        self._extents = np.zeros((16, 5), np.int32)
        self._trees: dict[int, Floats] = {}

    @property
    def nbytes(self) -> int:
        arrays: list[kernels.Array] = [self.pool, self._keys, self._extents, *self._trees.values()]
        return sum(array.nbytes for array in arrays)

    def timelines(self, table: "EventTable", keys: Keys) -> "Span":
        """All rows of each key."""
        extents = self._extents.take(self._slots(keys), axis=0)
        start = extents[:, START].astype(np.int64)
        return Span(table, self, start, start, start + extents[:, SIZE])

    def tree(self, table: "EventTable", column: int) -> Floats:
        if column not in self._trees:
            tree = self._trees[column] = np.empty((len(self.pool) * 2 // LEAF + 1, 4))
            everything = np.zeros(len(self._keys), np.int64)
            kernels.refresh(self.pool, table.numbers, column, tree, self._extents, everything)
        return self._trees[column]

    def forget_sums(self, column: int) -> None:
        """Call this when a column's values have changed."""
        self._trees.pop(column, None)

    def insert(self, table: "EventTable", keys: Keys, rows: Integers) -> None:
        """The rows must be in order. Those without a key are left out."""
        if not keys.all():
            keys, rows = keys[keys != 0], rows[keys != 0]
        if self._entities + len(keys) > FULLEST * len(self._keys):
            self._rehash(spare=len(keys))
        slots, changed = self._slots(keys, claim=True), np.empty_like(rows)
        self._end = kernels.make_room(self.pool, self.pool, self._end, self._extents, slots)
        if self._end < 0:
            self._repack()
        kernels.insert(self.pool, table.numbers, table.cells, self._extents, slots, rows, changed)
        if self._trees:
            self._refresh(table, slots[changed >= 0], changed[changed >= 0])

    def remove(self, table: "EventTable", keys: Keys, rows: Integers) -> None:
        slots, rows = self._slots(keys[keys != 0]), rows[keys != 0]
        changed = np.empty_like(rows)
        kernels.remove(self.pool, self._extents, slots, rows, changed)
        self._refresh(table, slots, changed)

    def drop_until(self, table: "EventTable", time: float, renumbered: kernels.Array) -> None:
        kept = self.timelines(table, self._keys).after(np.full(len(self._keys), time))
        self._extents[:, START], self._extents[:, SIZE] = kept.first, kept.sizes
        self.pool = renumbered.take(self.pool, mode="clip")
        self._rehash(spare=0)
        self._repack()

    def _slots(self, keys: Keys, claim: bool = False) -> Integers:
        slots = np.empty(len(keys), np.int64)
        self._entities += kernels.find(self._keys, self._extents, keys, claim, slots)
        return slots

    def _refresh(self, table: "EventTable", slots: Integers, changed: Integers) -> None:
        extents = self._extents.take(slots, axis=0)
        for column, tree in self._trees.items():
            kernels.refresh(self.pool, table.numbers, column, tree, extents, changed)

    def _rehash(self, spare: int) -> None:
        used = self._extents[:, SIZE] > 0
        keys, extents = self._keys[used], self._extents[used]
        size = int((1.5 * len(keys) + 1.25 * spare) / FULLEST) + 16
        self._keys, self._extents = np.zeros(size, np.uint64), np.zeros((size, 5), np.int32)
        self._entities = 0
        self._extents[self._slots(keys, claim=True)] = extents

    def _repack(self) -> None:
        """Move every entity to a new pool, without the gaps that earlier moves have left."""
        needed = self._extents[:, SIZE] + self._extents[:, ADDING]
        old, self.pool = self.pool, np.zeros(int(needed.sum()) * 5 // 3 + 16, np.int32)
        self._extents[:, ROOM] = 0
        self._end = kernels.make_room(old, self.pool, 0, self._extents, needed.nonzero()[0])
        self._extents[:, ROOM] *= -1
        self._trees = {}


class Span(NamedTuple):
    """For each of some entities, the places `first:stop` of its timeline from `start` on."""

    table: "EventTable"
    source: EntityIndex
    start: Integers
    first: Integers
    stop: Integers

    @property
    def sizes(self) -> Integers:
        return self.stop - self.first

    def between(self, first: Integers, stop: Integers) -> "Span":
        return Span(self.table, self.source, self.start, first, stop)

    def after(self, times: Floats, delay: float = 0.0) -> "Span":
        """The part whose time plus the delay is later than `times`."""
        first, numbers = np.empty_like(self.first), self.table.numbers
        kernels.after(self.source.pool, numbers, self.first, self.stop, delay, times, first)
        return self.between(first, self.stop)

    def until(self, times: Floats, delay: float = 0.0) -> "Span":
        return self.between(self.first, self.after(times, delay).first)

    def rows_at(self, places: Integers) -> kernels.Array:
        """A place outside the span gives some row, which the caller must not use."""
        return self.source.pool.take(places, mode="clip")

    def time_at(self, places: Integers) -> Floats:
        """NaN for a place outside the span."""
        inside = (places >= self.first) & (places < self.stop)
        return np.where(inside, self.table.numbers[:, TIME][self.rows_at(places) * inside], np.nan)

    def all_rows(self) -> Integers:
        sizes = self.sizes
        places = (self.stop - sizes.cumsum()).repeat(sizes) + np.arange(sizes.sum())
        return self.rows_at(places).astype(np.int64)

    def aggregates(self, value: str) -> Floats:
        """The sums, the means and the maxima."""
        column, out = self.table.values[value], np.empty((3, len(self.stop)))
        pool, tree = self.source.pool, self.source.tree(self.table, column)
        kernels.aggregate(pool, self.table.numbers, column, tree, *self[2:], out)
        return out

    def distinct(self, slot: str) -> Floats:
        column, out = (self.table.keys | self.table.values)[slot], np.empty(len(self.stop))
        longest = min(int(self.sizes.max(initial=0)), kernels.SCAN_LIMIT)
        seen = np.zeros((8 * longest + 1, 3), np.uint64)
        # Sorting brings the rows of one entity together, which pays off only for long windows.
        order = self.stop.argsort() if longest > LEAF else np.arange(len(out))
        cells, missing = self.table.cells[:, column], self.table.missing[column]
        kernels.distinct(self.source.pool, cells, missing, self.first, self.stop, order, seen, out)
        return out

    def latest(self, value: str, count: int) -> kernels.Array:
        """The last values as `[entity, age]` in single precision, filled up with NaN."""
        column, out = self.table.values[value], np.full((len(self.stop), count), np.nan, "f4")
        kernels.latest(self.source.pool, self.table.numbers, column, self.first, self.stop, out)
        return out

    def count_above(self, value: str, limits: Floats) -> Integers:
        column, out = self.table.values[value], np.zeros_like(self.stop)
        kernels.count_above(self.source.pool, self.table.numbers, column, *self[3:], limits, out)
        return out
