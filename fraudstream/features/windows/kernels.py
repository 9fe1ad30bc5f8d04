"""The compiled loops. They share a file because numba's cache notices changes only within one.

`cells` is a table's `[row, column]` array as integers, and `numbers` is the same memory as floats.
`pool` holds row numbers: each entity's rows lie side by side, ordered by time and id. Callers
allocate the results, which keeps the time to compile short.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

TIME, ID = 0, 1
"""The first columns of every table."""
START, SIZE, ROOM, ADDING, UNMOVED = range(5)
"""The columns of `extents`, which say where in the pool each entity's rows are. The last two
serve during an insertion: they count the rows still to add, and the old rows not yet moved."""
LEAF = 16
"""The number of rows that a leaf of a summary tree covers."""
SCAN_LIMIT = 1000
"""The most rows of one entity that are looked at one by one."""
SEARCHES_AT_ONCE = 32


def compiled(function: F) -> F:
    """No loop allocates, so numba's counting of references to arrays can be turned off."""
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the installation nor the user's cache folder is writable.
        return cast(F, numba.njit(**options)(function))


@compiled
def _mix(value: Any) -> Any:
    """One round of SplitMix64."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@compiled
def _home(key: Any, size: int) -> Any:
    """Where the search for a key begins in a hash table of this size."""
    spread = (key ^ key >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64((spread >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))


@compiled
def hash_texts(text: Array, edges: Array, longest: int, digits: int, out: Array) -> None:
    """Hash up to `longest` characters, and add the number in the last `digits` digits, if any."""
    for i in range(len(out)):
        start, stop, counter, scale = edges[i], edges[i + 1], 0, 1
        while stop > max(start, edges[i + 1] - digits) and 48 <= text[stop - 1] <= 57:
            stop -= 1
            counter, scale = counter + (text[stop] - 48) * scale, scale * 10
        total, characters = np.uint64(0), 0
        for at in range(start, stop):
            characters += text[at] & 0xC0 != 0x80
            if characters > longest:
                break
            total += _mix(np.uint64((at - start) << 8 | text[at]))
        out[i] = total if scale == 1 else (total >> np.uint64(1)) + np.uint64(scale + counter)


@compiled
def combine(keys: Array, others: Array) -> None:
    """Make each key stand for the pair. It is missing if either part is."""
    for i in range(len(keys)):
        keys[i] = _mix(keys[i]) + others[i] if keys[i] and others[i] else np.uint64(0)


@compiled
def _agree(cells: Array, row: int, others: Array, other: int, missing: Array) -> bool:
    for column in range(ID + 1, len(missing)):
        a, b = cells[row, column], others[other, column]
        if a != b and a != missing[column] and b != missing[column]:
            return False
    return True


@compiled
def _id_slots(slots: Array, cells: Array, others: Array, other: int, missing: Array) -> Any:
    """The slot of the first row with the other row's id, and that of the same transaction.

    Either may be empty. Later rows with the same id are placed by their id and time together.
    """
    key, time = others[other, ID], others[other, TIME]
    first = _home(key, len(slots))
    while slots[first] >= 0 and cells[slots[first], ID] != key:
        first = first + 1 if first + 1 < len(slots) else 0
    slot, following = first, _home(_mix(key) + time, len(slots))
    while slots[slot] >= 0:
        row = slots[slot]
        same = cells[row, ID] == key and cells[row, TIME] == time
        if same and _agree(cells, row, others, other, missing):
            break
        slot, following = following, following + 1 if following + 1 < len(slots) else 0
    return first, slot


@compiled
def register(slots: Array, cells: Array, missing: Array, size: int, rows: Array) -> int:
    """Take in the rows after the first `size`, closing the gaps of repeats. Gives the new size."""
    first = size
    for i in range(len(rows)):
        if cells[first + i, ID]:
            slot = _id_slots(slots, cells, cells, first + i, missing)[1]
            if slots[slot] >= 0:
                rows[i] = slots[slot]
                continue
            slots[slot] = size
        for column in range(len(missing)):
            cells[size, column] = cells[first + i, column]
        rows[i] = size
        size += 1
    return size


@compiled
def match(slots: Array, cells: Array, missing: Array, wanted: Array, rows: Array) -> None:
    """The row with each wanted id and time, or else the first with the id, or else -1."""
    for i in range(len(rows)):
        first, slot = _id_slots(slots, cells, wanted, i, missing)
        rows[i] = slots[slot]
        if rows[i] < 0 <= slots[first] and _agree(cells, slots[first], wanted, i, missing):
            rows[i] = slots[first]


@compiled
def find(table: Array, extents: Array, keys: Array, claim: bool, out: Array) -> int:
    """Each key's slot, or an empty one. To `claim` is to announce a row. Counts the new keys."""
    new = 0
    for i in range(len(keys)):
        slot = _home(keys[i], len(table))
        while table[slot] and table[slot] != keys[i]:
            slot = slot + 1 if slot + 1 < len(table) else 0
        if claim:
            new += table[slot] == 0
            table[slot] = keys[i]
            extents[slot, ADDING] += 1
        out[i] = slot
    return new


@compiled
def make_room(pool: Array, target: Array, end: int, extents: Array, slots: Array) -> int:
    """Move the entities that lack room to `target[end:]`. Gives the new end, or -1 if it is full.

    An entity that is moved loses its summaries, which a negative `ROOM` notes for `insert`.
    """
    for slot in slots:
        start, size = extents[slot, START], extents[slot, SIZE]
        needed, extents[slot, UNMOVED] = size + extents[slot, ADDING], size
        if needed > abs(extents[slot, ROOM]):
            room = needed + needed // 3
            if end + room > len(target):
                return -1
            for at in range(size):
                target[end + at] = pool[start + at]
            extents[slot, START], extents[slot, ROOM] = end, -room
            end += room
    return end


@compiled
def _is_after(numbers: Array, cells: Array, row: int, other: int) -> Any:
    if numbers[row, TIME] != numbers[other, TIME]:
        return numbers[row, TIME] > numbers[other, TIME]
    return cells[row, ID] > cells[other, ID] if cells[row, ID] != cells[other, ID] else row > other


@compiled
def insert(
    pool: Array, numbers: Array, cells: Array, extents: Array, slots: Array, rows: Array, out: Array
) -> None:
    """Merge ordered rows in from the back.

    For an entity's first row, `out` gets the first place that changed. For the others it gets -1.
    """
    for i in range(len(rows) - 1, -1, -1):
        slot = slots[i]
        start, size, adding = extents[slot, START], extents[slot, SIZE], extents[slot, ADDING]
        left = extents[slot, UNMOVED]
        while left and _is_after(numbers, cells, pool[start + left - 1], rows[i]):
            left -= 1
            pool[start + left + adding] = pool[start + left]
        pool[start + left + adding - 1] = rows[i]
        extents[slot, SIZE], extents[slot, ADDING] = size + 1, adding - 1
        extents[slot, UNMOVED], out[i] = left, -1
        if adding == 1:
            out[i] = left if extents[slot, ROOM] > 0 else 0
            extents[slot, ROOM] = abs(extents[slot, ROOM])


@compiled
def remove(pool: Array, extents: Array, slots: Array, rows: Array, out: Array) -> None:
    """`out` gets the place that each row had."""
    for i in range(len(rows)):
        extents[slots[i], SIZE] -= 1
        start, at = extents[slots[i], START], extents[slots[i], SIZE]
        moving = pool[start + at]
        while moving != rows[i]:
            at -= 1
            moving, pool[start + at] = pool[start + at], moving
        out[i] = at


@compiled
def stop_at_row(
    pool: Array, numbers: Array, cells: Array, start: Array, stop: Array, rows: Array
) -> None:
    """Lower each `stop` to just after the row."""
    for i in range(len(rows)):
        low, high = start[i], stop[i]
        while low < high and pool[high - 1] != rows[i]:
            middle = (low + high) >> 1
            if _is_after(numbers, cells, pool[middle], rows[i]):
                high = middle
            else:
                low = middle + 1
        stop[i] = high


@compiled
def after(
    pool: Array, numbers: Array, start: Array, stop: Array, delay: float, times: Array, out: Array
) -> None:
    """The first place in `start:stop` whose time plus the delay is later, or else `stop`.

    Several binary searches advance together, so that they wait for memory at the same time.
    """
    for group in range(0, len(out), SEARCHES_AT_ONCE):
        members, step = range(group, min(group + SEARCHES_AT_ONCE, len(out))), 1
        for i in members:
            out[i] = start[i]
            while step <= stop[i] - start[i]:
                step *= 2
        while step > 1:
            step >>= 1
            for i in members:
                if start[i] < stop[i]:
                    probe = min(out[i] + step, stop[i])
                    row = np.uint32(pool[np.uint64(probe - 1)])
                    out[i] += (probe - out[i]) * (numbers[row, TIME] + delay <= times[i])


@compiled
def _summary(pool: Array, numbers: Array, column: int, start: int, stop: int) -> Any:
    """Whole units, billionths, count and maximum. Sums of whole numbers ignore their order."""
    whole, billionths, count, largest = 0.0, 0.0, 0.0, -np.inf
    for at in range(start, stop):
        value = numbers[pool[at], column]
        if value == value:
            whole += np.trunc(value)
            billionths += np.rint((value - np.trunc(value)) * 1e9)
            count, largest = count + 1, max(largest, value)
    return whole, billionths, count, largest


@compiled
def _join(a: Any, tree: Array, node: int) -> Any:
    largest = max(a[3], tree[node, 3])
    return a[0] + tree[node, 0], a[1] + tree[node, 1], a[2] + tree[node, 2], largest


@compiled
def refresh(
    pool: Array, numbers: Array, column: int, tree: Array, extents: Array, changed: Array
) -> None:
    """Rebuild each entity's segment tree from its first changed place on.

    The node of the `width` leaves from leaf `k` on is at `2 * k + width - 1`, after the entity's
    own offset. So a tree grows at its end, as the entity does.
    """
    for i in range(len(changed)):
        start, base = extents[i, START], extents[i, START] * 2 // LEAF
        for leaf in range(changed[i] // LEAF, extents[i, SIZE] // LEAF):
            total = _summary(pool, numbers, column, start + leaf * LEAF, start + (leaf + 1) * LEAF)
            node, width = base + 2 * leaf, 1
            while True:
                tree[node, 0], tree[node, 1], tree[node, 2], tree[node, 3] = total
                if (leaf + 1) & width:
                    break
                total = _join(total, tree, node - 2 * width)
                node, width = node - width, width * 2


@compiled
def aggregate(
    pool: Array,
    numbers: Array,
    column: int,
    tree: Array,
    start: Array,
    first: Array,
    stop: Array,
    out: Array,
) -> None:
    """`out` gets the sum, mean and maximum of `first:stop`, for entities that begin at `start`."""
    for i in range(len(start)):
        low, high = (first[i] - start[i] + LEAF - 1) // LEAF, (stop[i] - start[i]) // LEAF
        left = min(start[i] + low * LEAF, stop[i])
        a = _summary(pool, numbers, column, first[i], left)
        b = _summary(pool, numbers, column, max(start[i] + high * LEAF, left), stop[i])
        total = a[0] + b[0], a[1] + b[1], a[2] + b[2], max(a[3], b[3])
        base, width = start[i] * 2 // LEAF, 1
        while low < high:
            if low & width:
                total = _join(total, tree, base + 2 * low + width - 1)
                low += width
            if high & width:
                high -= width
                total = _join(total, tree, base + 2 * high + width - 1)
            width *= 2
        whole, billionths, count, largest = total
        # One division of exact numbers gives the nearest float, so that 0.1 + 0.2 is 0.3.
        amount = (whole * 1e9 + billionths) / 1e9 if abs(whole) < 9e6 else whole + billionths / 1e9
        out[0, i] = amount if count else np.nan
        out[1, i] = amount / count
        out[2, i] = largest if count else np.nan


@compiled
def _seen_slot(seen: Array, value: Any, mark: Any) -> Any:
    """The value's slot among those with this mark, or else a free one."""
    slot = _home(value, len(seen))
    while seen[slot, 1] == mark and seen[slot, 0] != value:
        slot = slot + 1 if slot + 1 < len(seen) else 0
    return slot


@compiled
def distinct(
    pool: Array,
    column: Array,
    missing: Any,
    first: Array,
    stop: Array,
    order: Array,
    seen: Array,
    out: Array,
) -> None:
    """Where a row's window overlaps that of the row before it in `order`, it only slides on.

    `seen` is a hash table of values. Each has the mark of its scan, and its last place in the pool.
    """
    count, mark, begun, low, high = 0, np.uint64(0), 0, 0, 0
    for i in order:
        start = max(first[i], stop[i] - SCAN_LIMIT)
        if not low <= start < high <= stop[i] <= begun + len(seen) // 2:
            count, mark, begun, low, high = 0, np.uint64(mark + np.uint64(1)), start, start, start
        for at in range(high, stop[i]):
            value = column[pool[at]]
            slot = _seen_slot(seen, value, mark)
            is_new = (seen[slot, 1] != mark) | (np.int64(seen[slot, 2]) < low)
            count += is_new & (value != missing)
            seen[slot, 0], seen[slot, 1], seen[slot, 2] = value, mark, np.uint64(at)
        for at in range(low, start):
            value = column[pool[at]]
            is_last = np.int64(seen[_seen_slot(seen, value, mark), 2]) == at
            count -= is_last & (value != missing)
        out[i], low, high = count, start, stop[i]


@compiled
def latest(pool: Array, numbers: Array, column: int, first: Array, stop: Array, out: Array) -> None:
    """Fill each row of `out` with the values of `first:stop`, the latest first."""
    for i in range(len(out)):
        for step in range(min(stop[i] - first[i], out.shape[1])):
            out[i, step] = numbers[pool[stop[i] - 1 - step], column]


@compiled
def count_above(
    pool: Array, numbers: Array, column: int, first: Array, stop: Array, limits: Array, out: Array
) -> None:
    for i in range(len(out)):
        for at in range(max(first[i], stop[i] - SCAN_LIMIT), stop[i]):
            out[i] += numbers[pool[at], column] > limits[i]


@compiled
def raise_to_last_default(
    pool: Array,
    numbers: Array,
    first: Array,
    stop: Array,
    delay: float,
    exempt_pool: Array,
    exempt_numbers: Array,
    exempt_first: Array,
    exempt_stop: Array,
    times: Array,
) -> None:
    """Raise each time to the last end of a label delay that has no exemption at the same time."""
    for i in range(len(times)):
        for step in range(1, min(stop[i] - first[i], SCAN_LIMIT) + 1):
            due, at = numbers[pool[stop[i] - step], TIME] + delay, exempt_stop[i] - step
            if due <= times[i]:
                break
            if at < exempt_first[i] or exempt_numbers[exempt_pool[at], TIME] != due:
                times[i] = due
                break
