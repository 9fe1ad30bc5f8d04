"""For each of millions of keys, its events in time order, side by side in shared arrays."""

from collections.abc import Mapping

import numpy as np

from fraudstream.features.history.batches import Floats, Integers, Keys
from fraudstream.features.history.key_table import KeyTable

EXTENT = np.dtype([("start", "i8"), ("size", "i4"), ("room", "i4"), ("scope", "i8")])
LEAST_BETWEEN_SWEEPS = 4096


class Timelines:
    """A key's events lie at `start:stop` of `times`, `amounts` and the running sum `totals`.

    Adding takes constant time on average, plus a step for each event of the key that is later.
    Places hold until the next `add` or `sweep`.
    """

    def __init__(self, with_amounts: bool = False) -> None:
        self._extents = KeyTable(EXTENT)
        self._with_amounts = with_amounts
        self.times: Floats = np.zeros(1)
        self.amounts: Integers = np.zeros(1, np.int64)
        self.totals: Integers = np.zeros(1, np.int64)
        self._end = self._events = self._swept = 0

    def __len__(self) -> int:
        return self._events

    @property
    def nbytes(self) -> int:
        return self._extents.nbytes + self.times.nbytes + self.amounts.nbytes + self.totals.nbytes

    @property
    def needs_sweeping(self) -> bool:
        return self._events > 1.5 * self._swept + LEAST_BETWEEN_SWEEPS

    def find(self, keys: Keys) -> tuple[Integers, Integers]:
        """The start and the stop of each key."""
        extents = self._extents.rows.take(self._extents.find(keys.ravel())).reshape(keys.shape)
        return extents["start"].copy(), extents["start"] + extents["size"]

    def after(self, start: Integers, stop: Integers, times: Floats) -> Integers:
        """The first place in `start:stop` with a later time, or else `stop`. Shapes broadcast."""
        before = start - 1 + np.zeros(times.shape, np.int64)
        last = stop - 1
        for bit in reversed(range(int((stop - start).max(initial=0)).bit_length())):
            probe = np.minimum(before + (1 << bit), last)
            before += (probe - before) * (self.times.take(probe) <= times)
        return before + 1

    def sums(self, start: Integers, stop: Integers) -> Integers:
        """Of the amounts in `start:stop`, which lies within one key."""
        first = np.minimum(start, stop - 1)
        sums = self.totals[stop - 1] - self.totals[first] + self.amounts[first]
        return np.where(start < stop, sums, 0)

    def add(
        self, keys: Keys, scopes: Integers, times: Floats, amounts: Integers | None = None
    ) -> tuple[Integers, Integers]:
        """The start of each event's key, and the event's place. Ties keep their order."""
        order = np.lexsort((times, keys))
        keys, times = keys[order], times[order]
        is_first = np.ones(len(keys), np.bool_)
        is_first[1:] = keys[1:] != keys[:-1]
        firsts, key_of = is_first.nonzero()[0], is_first.cumsum() - 1
        counts = np.bincount(key_of)
        start, stop = self._make_room(keys[firsts], scopes[order[firsts]], counts)
        ranks = np.arange(len(keys)) - firsts[key_of]
        places = self.after(start[key_of], stop[key_of], times) + ranks

        # From a key's first new event on, old events move up into the places between new ones.
        changed = places[firsts]
        lengths = stop + counts - changed
        offsets = lengths.cumsum() - lengths
        span = _ranges(changed, lengths)
        is_old = np.ones(len(span), np.bool_)
        is_old[places + (offsets - changed)[key_of]] = False
        self._move(_ranges(changed, stop - changed), span[is_old])
        self.times[places] = times
        if amounts is not None:
            self.amounts[places] = amounts[order]
            sums = self.amounts[span].cumsum()
            carried = np.where(changed > start, self.totals[changed - 1], 0)
            surplus = sums[offsets] - self.amounts[changed]
            self.totals[span] = sums + (carried - surplus).repeat(lengths)

        self._events += len(keys)
        given = np.empty_like(order)
        given[order] = np.arange(len(order))
        return start[key_of[given]], places[given]

    def sweep(self, floors: Mapping[int, float]) -> None:
        """Free the events at or before their scope's floor, and all of any other scope."""
        rows = self._extents.rows
        slots = self._extents.keys.nonzero()[0]
        start, stop = rows["start"][slots], rows["start"][slots] + rows["size"][slots]
        start = self.after(start, stop, floor_of(rows["scope"][slots], floors))
        alive = start < stop
        slots, start, sizes = slots[alive], start[alive], (stop - start)[alive]
        rooms = _with_slack(sizes)
        packed = rooms.cumsum() - rooms
        self._end, self._events = int(rooms.sum()), int(sizes.sum())
        self._swept = self._events
        self._reallocate(_ranges(start, sizes), _ranges(packed, sizes))
        rows["start"][slots], rows["size"][slots], rows["room"][slots] = packed, sizes, rooms
        self._extents.keep(slots)

    def _make_room(
        self, keys: Keys, scopes: Integers, counts: Integers
    ) -> tuple[Integers, Integers]:
        """Grow each key by its count. Gives the start and the stop of the events it had."""
        slots = self._extents.claim(keys)
        extents = self._extents.rows.take(slots)
        start, sizes = extents["start"], extents["size"].astype(np.int64)
        full = (sizes + counts > extents["room"]).nonzero()[0]
        if len(full):
            rooms = _with_slack((sizes + counts)[full])
            moved, used = self._end + rooms.cumsum() - rooms, slice(self._end)
            self._end += int(rooms.sum())
            if self._end > len(self.times):
                self._reallocate(used, used)
            self._move(_ranges(start[full], sizes[full]), _ranges(moved, sizes[full]))
            start[full], extents["room"][full] = moved, rooms
        extents["size"], extents["scope"] = sizes + counts, scopes
        self._extents.rows.put(slots, extents)
        return start, start + sizes

    def _columns(self) -> tuple[str, ...]:
        return ("times", "amounts", "totals") if self._with_amounts else ("times",)

    def _move(self, source: Integers, target: Integers) -> None:
        for name in self._columns():
            column = getattr(self, name)
            column[target] = column[source]

    def _reallocate(self, source: Integers | slice, target: Integers | slice) -> None:
        for name in self._columns():
            old = getattr(self, name)
            new = np.zeros(self._end * 3 // 2 + 1, old.dtype)
            new[target] = old[source]
            setattr(self, name, new)


def floor_of(scopes: Integers, floors: Mapping[int, float]) -> Floats:
    """Infinite for a scope that has none."""
    distinct, which = np.unique(scopes, return_inverse=True)
    return np.array([floors.get(scope, np.inf) for scope in distinct.tolist()]).take(which)


def _with_slack(sizes: Integers) -> Integers:
    return sizes + sizes // 2


def _ranges(starts: Integers, lengths: Integers) -> Integers:
    """Each `start:start + length`, end to end."""
    shifts = (starts - lengths.cumsum() + lengths).repeat(lengths)
    return np.asarray(shifts + np.arange(len(shifts)))
