"""Gives expressions their values, which the one validation reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_numpy, from_texts
from fraudstream.batch.batch import Batch, Texts, objects
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.schema import BOOLEANS
from fraudstream.batch.validation import Cells, Problem, Validator, ValueKind
from fraudstream.expressions.tree import ExpressionKind, WindowCall
from fraudstream.expressions.vectors import FLOAT_KINDS, is_null, to_floats

VALUE_KINDS: dict[ExpressionKind, ValueKind] = {
    "number": "number",
    "text": "category",
    "boolean": "boolean",
    "time": "time",
    "id": "entity",
}


class BadValue(NamedTuple):
    path: ColumnPath | None
    """`None` for a value that the expression computed."""
    problem: Problem


class CellRows:
    """Rows whose cells have not been validated. `cells` gives the column at a path.

    A cell that cannot be read is null, and `bad_values` keeps the first such cell of each row.
    """

    def __init__(
        self, length: int, cells: Callable[[ColumnPath], Cells], validator: Validator
    ) -> None:
        self.bad_values: dict[int, BadValue] = {}
        self._length, self._cells, self._validator = length, cells, validator

    def __len__(self) -> int:
        return self._length

    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Any:
        cells = self._cells(path)
        return cells if kind == "any" else self._read(cells, kind, path, self._validator)

    def convert(self, array: pa.Array, kind: ExpressionKind, /) -> Any:
        # A literal or a computed text has a decimal point, whatever the file has.
        return self._read(to_cells(array), kind, None, Validator(self._validator.clock))

    def window(self, call: WindowCall, /) -> Any:
        raise NotImplementedError("These rows have no history.")

    def in_list(self, name: str, ids: pa.Array, /) -> Any:
        raise NotImplementedError("These rows have no lists.")

    def lookup(self, table: str, /, *parts: Any) -> Any:
        raise NotImplementedError("These rows have no lookup tables.")

    def _read(
        self, cells: Cells, kind: ExpressionKind, path: ColumnPath | None, validator: Validator
    ) -> Any:
        values, problems = validator.convert(cells, VALUE_KINDS[kind], optional=True)
        for at, problem in problems.items():
            self.bad_values.setdefault(at, BadValue(path, problem))
        if kind == "boolean":
            known = {word: BOOLEANS.get(word.lower(), np.nan) for word in set(values)}
            return np.fromiter(map(known.__getitem__, values), np.float64, len(values))
        return for_expression(values)


class BatchRows(CellRows):
    """The rows of a validated batch. A field that it does not have is null.

    `others` are columns beside the batch's own, such as the score. Override `window` and `in_list`
    to offer them.
    """

    def __init__(
        self, batch: Batch, validator: Validator, others: dict[str, NDArray[Any]] | None = None
    ) -> None:
        # The batch's times are in seconds already, and its numbers are numbers.
        super().__init__(len(batch), self._field, Validator(validator.clock))
        self.batch, self._others = batch, others or {}

    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Any:
        values = self._field(path)
        if values.dtype != object and kind in ("number", "time"):
            return values
        if kind == "text" and values.dtype == object:
            return for_expression(values)
        return values if kind == "any" else self._read(values, kind, path, self._validator)

    def _field(self, path: ColumnPath) -> NDArray[Any]:
        name = str(path[0]) if len(path) == 1 else ""
        if name in self._others:
            return self._others[name]
        if name in self.batch.fields:
            return self.batch.field(name)
        if name in ("id", self.batch.roles.id):
            return self.batch.ids
        return np.full(len(self), np.nan)


def converter(validator: Validator) -> Callable[[pa.Array, ExpressionKind], Any]:
    """The `convert` argument of `parse`, which reads literals as this validator reads cells."""
    return lambda array, kind: CellRows(0, lambda _: (), validator).convert(array, kind)


def for_expression(values: NDArray[Any]) -> Any:
    """A column of a batch in the form that `Rows` returns. An empty text becomes null."""
    if values.dtype != object:
        return values
    texts = from_texts(values.tolist())
    _, offsets, data = texts.buffers()
    is_filled = np.diff(np.frombuffer(offsets, np.int32)) > 0
    if is_filled.all():
        return texts
    validity = from_numpy(is_filled).buffers()[1]
    return pa.Array.from_buffers(pa.string(), len(texts), [validity, offsets, data])


def to_cells(array: pa.Array) -> NDArray[Any]:
    """An expression's result as cells for the validation."""
    return to_floats(array) if array.type == pa.float64() else objects(array.to_pylist())


def to_column(array: pa.Array, kind: ExpressionKind) -> NDArray[Any]:
    """An expression's result as a batch holds it. A condition becomes 0, 1 or NaN."""
    if kind in FLOAT_KINDS:
        return to_floats(array)
    texts: Texts = objects(array.to_pylist())
    texts[is_null(array)] = ""
    return texts
