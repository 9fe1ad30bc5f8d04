"""Reads a batch of flat Avro records field by field, with array operations.

A cursor holds one position for each message, and all positions move on together. A message that
does not fit the schema is left to fastavro, which says what is wrong with it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats, Indexes
from fraudstream.batch.faults import MESSAGE_LIMIT
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.validation import Cells
from fraudstream.codecs.avro_logical import DECIMAL_BYTES, OURS, convert
from fraudstream.codecs.parsed import ABSENT, Parsed, Wanted

FLOATS = {"double": "<f8", "float": "<f4"}
FLAT_TYPES = {*FLOATS, "boolean", "int", "long", "enum", "string", "bytes", "fixed"}
LONGEST_VARINT = 9

Mask = NDArray[np.bool_]
Column = Callable[[Indexes, bool], Cells]
"""Gives the cells of some rows. With the flag, a number may be given as a float."""


class FlatField(NamedTuple):
    name: str
    schema: dict[str, Any]
    tag: int | None
    """In a union with null, the byte that comes before a value. The other branch is null."""


def flat_fields(record: dict[str, Any]) -> list[FlatField] | None:
    """`None` unless each field is one simple type, or a union of that type and null."""
    fields = []
    for field in record["fields"]:
        union = field["type"] if isinstance(field["type"], list) else []
        branches = [each if isinstance(each, dict) else {"type": each} for each in union]
        types = [branch["type"] for branch in branches]
        if len(types) == 2 and "null" in types:
            at = 1 - types.index("null")
            fields.append(FlatField(field["name"], branches[at], 2 * at))
        else:
            schema = field["type"] if isinstance(field["type"], dict) else {"type": field["type"]}
            fields.append(FlatField(field["name"], schema, None))
        if str(fields[-1].schema["type"]) not in FLAT_TYPES:
            return None
    return fields


class Cursor:
    """Reading past the end of a message is harmless, because `refused` then includes it."""

    def __init__(self, messages: Sequence[bytes], padding: int) -> None:
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self.content = b"".join([*messages, bytes(padding)])
        self._octets = np.frombuffer(self.content, np.uint8)
        self._ends = sizes.cumsum()
        self.at = self._ends - sizes
        self.bad: Mask = sizes > MESSAGE_LIMIT

    def peek(self, width: int) -> NDArray[np.uint8]:
        """A row with the next `width` bytes of each message."""
        starts = len(self.content) - width + 1
        windows = np.ndarray((starts,), f"V{width}", self.content, strides=(1,))
        chosen: NDArray[np.void] = windows[np.minimum(self.at, starts - 1)]
        return chosen.view(np.uint8).reshape(-1, width)

    def skip(self, sizes: Any, present: Mask | None = None) -> None:
        self.at = self.at + (sizes if present is None else sizes * present)

    def byte(self) -> NDArray[np.uint8]:
        return np.asarray(self._octets.take(self.at, mode="clip"))

    def branch(self, tag: int | None) -> Mask | None:
        """Read a union's index, and say which messages have a value. `None` means all."""
        if tag is None:
            return None
        tags = self.byte()
        self.skip(1)
        present: Mask = tags == tag
        if present.all():
            return None
        self.bad |= (tags | 2) != 2
        return present

    def varint(self, present: Mask | None) -> NDArray[np.int64]:
        unsigned, more = np.zeros(len(self.at), np.int64), present
        for place in range(LONGEST_VARINT):
            octets = self.byte() if more is None else self.byte() * more
            self.skip(1, more)
            unsigned |= (octets & 0x7F).astype(np.int64) << 7 * place
            if not (more := octets > 0x7F).any():
                break
        else:
            self.bad |= octets > 0x7F
        return (unsigned >> 1) ^ -(unsigned & 1)

    def below(self, numbers: NDArray[np.int64], limit: int) -> NDArray[np.int64]:
        """Refuse the messages whose length or index is negative, or reaches the limit."""
        wrong = numbers.view(np.uint64) >= limit
        self.bad |= wrong
        return np.where(wrong, 0, numbers)

    def refused(self) -> list[int]:
        self.bad |= self.at != self._ends
        return list(self.bad.nonzero()[0].tolist())


class FloatRun:
    """Neighbouring fields of one floating-point type. Without nulls, they are read in one step."""

    def __init__(self, fields: list[FlatField]) -> None:
        self.names = [field.name for field in fields]
        self._tag, self._type = fields[0].tag, np.dtype(FLOATS[fields[0].schema["type"]])
        tag = [] if self._tag is None else [("tag", "u1")]
        self._cell = np.dtype([*tag, ("number", self._type)])
        self.width = self._cell.itemsize * len(fields)

    def read(self, cursor: Cursor) -> Floats:
        cells = cursor.peek(self.width).view(self._cell)
        if self._tag is None or (cells["tag"] == self._tag).all():
            cursor.skip(self.width)
            return np.asarray(cells["number"], np.float64)
        numbers = np.empty(cells.shape, order="F")
        for column in numbers.T:
            present = cursor.branch(self._tag)
            column[:] = cursor.peek(self._type.itemsize).view(self._type)[:, 0]
            cursor.skip(self._type.itemsize, present)
            if present is not None:
                column[~present] = np.nan
        return numbers


class FlatRecord:
    def __init__(self, fields: list[FlatField]) -> None:
        self._names = tuple(field.name for field in fields)
        self._exact_numbers = {field.name for field in fields if _is_exact_number(field.schema)}
        self._steps: list[FloatRun | FlatField] = []
        for (kind, _), group in groupby(fields, lambda field: (field.schema["type"], field.tag)):
            alike = list(group)
            self._steps += [FloatRun(alike)] if kind in FLOATS else alike
        self._padding = sum(step.width for step in self._steps if isinstance(step, FloatRun))

    @np.errstate(invalid="ignore")  # Damaged bytes may spell a signalling NaN.
    def read(self, values: Sequence[bytes | None], header: bytes, wanted: Wanted) -> Parsed:
        """Messages that do not begin with `header` are refused too."""
        cursor = Cursor([value or b"" for value in values], self._padding + len(header))
        cursor.bad |= cursor.peek(len(header)).view(f"V{len(header)}")[:, 0] != np.void(header)
        cursor.skip(len(header))
        floats: dict[str, tuple[Floats, int]] = {}
        others: dict[str, Column] = {}
        for step in self._steps:
            if isinstance(step, FloatRun):
                block = step.read(cursor)
                floats |= {name: (block, at) for at, name in enumerate(step.names)}
            else:
                others[step.name] = _read_field(cursor, step)
        keys, refused = wanted.top_keys(self._names), cursor.refused()

        def cells(path: ColumnPath, rows: Indexes) -> Cells:
            key = keys.get(str(path[0])) if len(path) == 1 else None
            if key in floats:
                block, at = floats[key]
                return list(block[rows, at].tolist())
            if key in others:
                return others[key](rows, wanted.kinds[path] == "number")
            return [ABSENT] * len(rows)

        number_keys = [keys.get(name, "") for name in wanted.numbers]
        converted = {
            key: (np.array(others[key](np.arange(len(values)), True), np.float64)[:, None], 0)
            for key in self._exact_numbers.intersection(number_keys)
        }
        return Parsed(cells, refused, _side_by_side(number_keys, floats | converted))


def _is_exact_number(schema: dict[str, Any]) -> bool:
    return bool(
        schema[OURS][0] == "decimal" if OURS in schema else schema["type"] in ("int", "long")
    )


def _side_by_side(keys: list[str], floats: dict[str, tuple[Floats, int]]) -> Floats | None:
    if not keys or not all(key in floats for key in keys):
        return None
    runs = (list(run) for _, run in groupby(map(floats.__getitem__, keys), lambda at: id(at[0])))
    parts = []
    for run in runs:
        block, columns = run[0][0], [at for _, at in run]
        first, end = columns[0], columns[0] + len(columns)
        parts.append(block[:, slice(first, end) if columns == [*range(first, end)] else columns])
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _read_field(cursor: Cursor, field: FlatField) -> Column:
    """Move past the field. Its values are made only if they are asked for."""
    schema, present = field.schema, cursor.branch(field.tag)
    kind, content = schema["type"], cursor.content
    stored: NDArray[Any]
    if kind == "boolean":
        stored = cursor.byte() != 0
        cursor.skip(1, present)
    elif kind in ("int", "long"):
        stored = cursor.varint(present)
    elif kind == "enum":
        symbols = np.array(schema["symbols"], object)
        stored = symbols[cursor.below(cursor.varint(present), len(symbols))]
    else:
        is_fixed = kind == "fixed"
        sizes = schema["size"] if is_fixed else cursor.below(cursor.varint(present), MESSAGE_LIMIT)
        if _is_exact_number(schema):
            cursor.bad |= sizes > DECIMAL_BYTES
        starts = cursor.at
        cursor.skip(sizes, present)
        stored = np.stack([starts, cursor.at], axis=1)
    return partial(_cells, schema, content, stored, present, cursor.bad)


def _cells(
    schema: dict[str, Any],
    content: bytes,
    stored: NDArray[Any],
    present: Mask | None,
    bad: Mask,
    rows: Indexes,
    as_floats: bool,
) -> list[Any]:
    has_value = ~bad[rows] if present is None else present[rows] & ~bad[rows]
    chosen = stored[rows[has_value]]
    cells: list[Any]
    if schema["type"] == "string":
        spans = zip(*chosen.T.tolist(), strict=True)
        cells = [content[start:stop].decode("utf-8", "replace") for start, stop in spans]
    elif schema["type"] in ("bytes", "fixed"):
        cells = [content[start:stop] for start, stop in zip(*chosen.T.tolist(), strict=True)]
    else:
        cells = chosen.tolist()
    if OURS in schema:
        cells = convert(cells, schema, as_floats=as_floats)
    if len(cells) == len(rows):
        return cells
    with_nulls = np.full(len(rows), None, object)
    with_nulls[has_value] = np.array(cells, object)
    return list(with_nulls.tolist())
