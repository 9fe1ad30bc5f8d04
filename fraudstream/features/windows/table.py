"""Events in order of arrival, and indexes that order them by time for each entity."""

from typing import NamedTuple

import numpy as np

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Events, Floats, Integers, Keys
from fraudstream.features.windows.kernels import ADDING, ID, LEAF, ROOM, SIZE, START, TIME

NULL = np.float64(np.nan).view(np.uint64)
FULLEST = 0.65
"""The share of a hash table's slots that may be in use."""
ROWS_AT_ONCE = 1 << 16


class Table:
    """Rows of 8-byte cells: the time, the id, and every slot that any event has had."""

    def __init__(self) -> None:
        self.size = 0
        self.cells: Keys = np.empty((16, 2), np.uint64)
        self.numbers: Floats = self.cells.view(np.float64)
        self.keys: dict[str, int] = {}
        self.values: dict[str, int] = {}
        self.missing: Keys = np.zeros(2, np.uint64)
        """What a cell of each column holds when it has no value."""
        self.indexes: dict[tuple[str, ...], Index] = {}

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes + sum(index.nbytes for index in self.indexes.values())

    @property
    def times(self) -> Floats:
        return self.numbers[: self.size, TIME]

    def append(self, events: Events) -> None:
        for name in [name for name in events.keys if name not in self.keys]:
            self.keys[name] = self._new_column(np.uint64(0))
        for name in [name for name in events.values if name not in self.values]:
            self.values[name] = self._new_column(NULL)
        size = self.size + len(events)
        if size > len(self.cells):
            self._reallocate(self.cells[: self.size], size)
        self.write(events, self.cells[self.size : size])
        self.size = size

    def write(self, events: Events, cells: Keys) -> None:
        """Lay events out as rows of this table. Equal numbers get equal bits."""
        numbers = cells.view(np.float64)
        cells[:] = self.missing
        numbers[:, TIME], cells[:, ID] = events.times + 0.0, events.ids
        for name, keys in events.keys.items():
            cells[:, self.keys[name]] = keys
        for name, values in events.values.items():
            numbers[:, self.values[name]] = np.where(np.isfinite(values), values + 0.0, np.nan)

    def events(self, rows: Integers) -> Events:
        cells = self.cells.take(rows, axis=0)
        numbers = cells.view(np.float64)
        keys = {name: cells[:, column] for name, column in self.keys.items()}
        values = {name: numbers[:, column] for name, column in self.values.items()}
        return Events(numbers[:, TIME], cells[:, ID], keys, values)

    def entity_keys(self, entity: tuple[str, ...], rows: Integers) -> Keys:
        """The entity `()` stands for the id."""
        columns = [self.keys[name] for name in entity] or [ID]
        keys, *others = [self.cells[:, column][rows] for column in columns]
        for other in others:
            kernels.combine(keys, other)
        return keys

    def index(self, entity: tuple[str, ...]) -> "Index":
        """It is built on first use, and brought up to date on each."""
        index = self.indexes.get(entity) or self.indexes.setdefault(entity, Index())
        if index.rows < self.size:
            ordered = self._in_order(index.rows)
            for at in range(0, len(ordered), ROWS_AT_ONCE):
                rows = ordered[at : at + ROWS_AT_ONCE]
                index.insert(self, self.entity_keys(entity, rows), rows)
            index.rows = self.size
        return index

    def drop_until(self, time: float) -> None:
        """Free the events up to this time. The others get new row numbers."""
        kept = self.times > time
        renumbered = kept.cumsum(dtype=np.int32) - 1
        for entity in self.indexes:
            self.index(entity).drop_until(self, time, renumbered)
        self.size = int(kept.sum())
        self._reallocate(self.cells[: len(kept)].compress(kept, axis=0), self.size)
        for index in self.indexes.values():
            index.rows = self.size

    def _in_order(self, first: int) -> Integers:
        """The rows from `first` on, by time and id. Only ties need the slower sort."""
        times = self.times[first:]
        rows = times.argsort(kind="stable")
        if len(rows) > 1 and (same := np.diff(times[rows]) == 0).any():
            tied = np.append(same, False) | np.append(False, same)
            ties = rows[tied]
            rows[tied] = ties[np.lexsort((self.cells[first:, ID][ties], times[ties]))]
        return rows + first

    def _new_column(self, missing: np.uint64) -> int:
        self.missing = np.append(self.missing, missing)
        self._reallocate(self.cells[: self.size], self.size)
        self.cells[: self.size, -1] = missing
        return len(self.missing) - 1

    def _reallocate(self, content: Keys, size: int) -> None:
        self.cells = np.empty((size + size // 5 + 16, len(self.missing)), np.uint64)
        self.cells[: len(content), : content.shape[1]] = content
        self.numbers = self.cells.view(np.float64)


class Index:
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
        return sum(a.nbytes for a in (self.pool, self._keys, self._extents, *self._trees.values()))

    def timelines(self, table: Table, keys: Keys) -> "Span":
        """All rows of each key."""
        extents = self._extents.take(self._slots(keys), axis=0)
        start = extents[:, START].astype(np.int64)
        return Span(table, self, start, start, start + extents[:, SIZE])

    def tree(self, table: Table, column: int) -> Floats:
        if column not in self._trees:
            tree = self._trees[column] = np.empty((len(self.pool) * 2 // LEAF + 1, 4))
            everything = np.zeros(len(self._keys), np.int64)
            kernels.refresh(self.pool, table.numbers, column, tree, self._extents, everything)
        return self._trees[column]

    def insert(self, table: Table, keys: Keys, rows: Integers) -> None:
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

    def remove(self, table: Table, keys: Keys, rows: Integers) -> None:
        slots, rows = self._slots(keys[keys != 0]), rows[keys != 0]
        changed = np.empty_like(rows)
        kernels.remove(self.pool, self._extents, slots, rows, changed)
        self._refresh(table, slots, changed)

    def drop_until(self, table: Table, time: float, renumbered: kernels.Array) -> None:
        kept = self.timelines(table, self._keys).after(np.full(len(self._keys), time))
        self._extents[:, START], self._extents[:, SIZE] = kept.first, kept.sizes
        self.pool = renumbered.take(self.pool, mode="clip")
        self._rehash(spare=0)
        self._repack()

    def _slots(self, keys: Keys, claim: bool = False) -> Integers:
        slots = np.empty(len(keys), np.int64)
        self._entities += kernels.find(self._keys, self._extents, keys, claim, slots)
        return slots

    def _refresh(self, table: Table, slots: Integers, changed: Integers) -> None:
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

    table: Table
    source: Index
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
        seen = np.zeros((8 * longest + 1, 2), np.uint64)
        cells, missing = self.table.cells[:, column], self.table.missing[column]
        kernels.distinct(self.source.pool, cells, missing, self.first, self.stop, seen, out)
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


class Transactions(Table):
    """A table that holds each transaction once, and finds it by its id."""

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.full(16, -1, np.int32)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._slots.nbytes

    def add(self, events: Events) -> Integers:
        """Gives each event's row. That of a repeat is the row of its first copy."""
        if self.size + len(events) > FULLEST * len(self._slots):
            self._rehash(spare=len(events))
        size, rows = self.size, np.empty(len(events), np.int64)
        self.append(events)
        self.size = kernels.register(self._slots, self.cells, self.missing, size, rows)
        return rows

    def match(self, wanted: Events) -> Integers:
        """The row with each id and no other entity, if possible at the same time; or else -1."""
        keys = {name: column for name, column in wanted.keys.items() if name in self.keys}
        cells = np.empty((len(wanted), len(self.missing)), np.uint64)
        self.write(Events(wanted.times, wanted.ids, keys), cells)
        rows = np.empty(len(wanted), np.int64)
        kernels.match(self._slots, self.cells, self.missing, cells, rows)
        return rows

    def drop_until(self, time: float) -> None:
        super().drop_until(time)
        self._rehash(spare=0)

    def _rehash(self, spare: int) -> None:
        self._slots = np.full(int((1.6 * self.size + spare) / FULLEST) + 16, -1, np.int32)
        kernels.register(self._slots, self.cells, self.missing, 0, np.empty(self.size, np.int64))
