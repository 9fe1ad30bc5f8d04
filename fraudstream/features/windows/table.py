"""Events in order of arrival, with an index for each entity that is asked for."""

import numpy as np

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Events, Floats, Integers, Keys
from fraudstream.features.windows.index import FULLEST, EntityIndex
from fraudstream.features.windows.kernels import ID, TIME

NULL = np.float64(np.nan).view(np.uint64)
ROWS_AT_ONCE = 1 << 16


class EventTable:
    """Rows of 8-byte cells: the time, the id, and every slot that any event has had."""

    def __init__(self) -> None:
        self.size = 0
        self.cells: Keys = np.empty((16, 2), np.uint64)
        self.numbers: Floats = self.cells.view(np.float64)
        self.keys: dict[str, int] = {}
        self.values: dict[str, int] = {}
        self.missing: Keys = np.zeros(2, np.uint64)
        """What a cell of each column holds when it has no value."""
        self.indexes: dict[tuple[str, ...], EntityIndex] = {}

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

    def set_values(self, name: str, rows: Integers, values: Floats) -> None:
        if name not in self.values:
            self.values[name] = self._new_column(NULL)
        self.numbers[rows, self.values[name]] = values + 0.0
        for index in self.indexes.values():
            index.forget_sums(self.values[name])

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

    def index(self, entity: tuple[str, ...]) -> EntityIndex:
        """It is built on first use, and brought up to date on each."""
        index = self.indexes.get(entity) or self.indexes.setdefault(entity, EntityIndex())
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


class TransactionTable(EventTable):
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
