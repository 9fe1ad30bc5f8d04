"""The past of one entity for some rows, each as of its own time."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Floats, Integers, as_numbers
from fraudstream.features.windows.index import Span
from fraudstream.features.windows.labels import REPLACES, EntryKind, Labels
from fraudstream.features.windows.table import EventTable

RECENT = 64
FENCE = 1.5
"""An outlier lies this many interquartile ranges above the upper quartile."""

F = TypeVar("F", bound=Callable[..., Any])


def shared(method: F) -> F:
    """Compute a step once for all the definitions that need it."""

    @wraps(method)
    def once(self: "EntityHistory", *arguments: Hashable) -> Any:
        if (key := (method, arguments)) not in self.steps:
            self.steps[key] = method(self, *arguments)
        return self.steps[key]

    return cast(F, once)


class EntityHistory:
    def __init__(self, table: EventTable, labels: Labels, entity: tuple[str, ...], rows: Integers):
        self.steps: dict[Hashable, Any] = {}
        self._table, self._labels, self._entity = table, labels, entity
        self.times: Floats = table.times[rows]
        self.keys = table.entity_keys(entity, rows)
        past = self._past = table.index(entity).timelines(table, self.keys)
        kernels.stop_at_row(
            past.source.pool, table.numbers, table.cells, past.first, past.stop, rows
        )

    @shared
    def window(self, length: float) -> Span:
        """The transactions in the window, with the row's own."""
        return self._past.after(self.times - length)

    @shared
    def earlier(self, length: float) -> Span:
        """The transactions in the window, without the row's own."""
        window = self.window(length)
        return window.between(window.first, np.maximum(window.stop - 1, window.first))

    @shared
    def aggregates(self, value: str, length: float) -> Floats:
        return self.window(length).aggregates(value)

    def previous(self, slot: str, length: float, n: int) -> Floats:
        earlier, table = self.earlier(length), self._table
        exists = earlier.sizes >= n
        rows = earlier.rows_at(earlier.stop - n) * exists
        if slot in table.keys:
            return as_numbers(table.cells[:, table.keys[slot]][rows] * exists)
        return np.where(exists, table.numbers[:, table.values[slot]][rows], np.nan)

    def seconds_since(self, span: Span, n: Integers | int = 1) -> Floats:
        """Since the nth event from the end of the span."""
        return self.times - span.time_at(span.stop - n)

    @shared
    def recent(self, value: str, length: float) -> kernels.Array:
        return self.earlier(length).latest(value, RECENT)

    def recent_max(self, value: str, length: float) -> Floats:
        earlier = self.earlier(length)
        recent = earlier.between(np.maximum(earlier.first, earlier.stop - RECENT), earlier.stop)
        return np.asarray(recent.aggregates(value)[2], np.float32).astype(np.float64)

    @shared
    def quartiles(self, value: str, length: float) -> kernels.Array:
        """Of the recent values. Each quartile is one of them, and no mean of two."""
        ordered = np.sort(self.recent(value, length))
        last = np.count_nonzero(ordered == ordered, axis=1) - 1
        ranks = np.array([last // 4, last // 2, last - last // 4])
        return np.asarray(ordered[np.arange(len(last)), ranks])

    @shared
    def outliers(self, value: str, length: float, baseline: float) -> kernels.Array:
        """A bit for each recent value in the window, the lowest for the latest."""
        if length < baseline:
            reach = np.minimum(self.earlier(length).sizes, RECENT).astype(np.uint64)
            return np.asarray(self.outliers(value, baseline, baseline) & ~(~np.uint64(0) << reach))
        low, _, high = self.quartiles(value, baseline)
        above = self.recent(value, length) > (high + FENCE * (high - low))[:, None]
        return np.packbits(above, axis=1, bitorder="little").view("<u8")[:, 0]

    @shared
    def entries(self, kind: EntryKind, length: float | None = None) -> Span:
        """The entries of one kind that became known in the window."""
        if length is None:
            return self._labels.timelines(self._entity, self.keys, kind).until(self.times)
        return self.entries(kind).after(self.times - length)

    @shared
    def due(self, length: float | None = None) -> Span:
        """The transactions whose label delay ended in the window."""
        if length is None:
            return self._past.until(self.times, self._labels.delay)
        return self.due().after(self.times - length, self._labels.delay)

    def reported_frauds(self, length: float) -> Span:
        return self.entries(EntryKind.FRAUD, length)

    @shared
    def frauds(self, length: float) -> Integers:
        return self._standing(EntryKind.FRAUD, EntryKind.NO_LONGER_FRAUD, length)

    @shared
    def outcomes(self, length: float) -> Integers:
        by_default = self.due(length).sizes - self.entries(EntryKind.NO_DEFAULT, length).sizes
        genuine = self._standing(EntryKind.GENUINE, EntryKind.NO_LONGER_GENUINE, length)
        return self.frauds(length) + genuine + by_default

    @shared
    def last_genuine(self, length: float) -> Floats:
        """When a transaction last became known as genuine, even if that was corrected later."""
        stated, due = self.entries(EntryKind.GENUINE, length), self.due(length)
        exempt = self.entries(EntryKind.NO_DEFAULT, length)
        last, delay = stated.time_at(stated.stop - 1), self._labels.delay
        kernels.raise_to_last_default(
            *(due.source.pool, due.table.numbers, due.first, due.stop, delay),
            *(exempt.source.pool, exempt.table.numbers, exempt.first, exempt.stop, last),
        )
        return last

    @shared
    def frauds_in_a_row(self, length: float) -> Span:
        return self.reported_frauds(length).after(self.last_genuine(length))

    def _standing(self, kind: EntryKind, correction: EntryKind, length: float) -> Integers:
        is_entered = kind in self._labels.kinds_entered
        sizes = self.entries(kind, length).sizes if is_entered else np.zeros(len(self.times), "i8")
        if not self.any_entries(correction):
            return sizes
        return sizes - self.entries(correction, length).count_above(REPLACES, self.times - length)

    @shared
    def any_entries(self, kind: EntryKind) -> bool:
        return kind in self._labels.kinds_entered and bool(self.entries(kind).sizes.any())
