"""Reads a pandas DataFrame as a table, so that its values are validated like those of a file."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import pandas as pd
import pyarrow as pa

from fraudstream.batch.names import fold
from fraudstream.errors import FraudstreamError
from fraudstream.tables.blocks import Block
from fraudstream.tables.cells import (
    SAMPLE_ROWS,
    Kind,
    as_texts,
    filled,
    is_numeric,
    kind_of_cells,
    row_text,
)

BLOCK_ROWS = 8192
UNIFORM_OBJECTS = ("string", "integer", "floating", "boolean")
"""Arrow converts these object columns exactly. In a mixed one, it could read 5 as a time."""


def column_name(label: Hashable) -> str:
    """The text that stands for a pandas column label.

    >>> column_name(3), column_name(("amount", "mean")), column_name(("card", ""))
    ('3', 'amount_mean', 'card')
    """
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(filter(None, map(str, parts)))


class Frame:
    """The `Format` of a DataFrame. It converts only the columns that are read, and changes none."""

    name = "the DataFrame"
    unit = "row at position"
    decimal = "."

    def __init__(self, frame: pd.DataFrame, wanted: Collection[str] = ()) -> None:
        """An index level counts as a column if it is `wanted` and no column has its name."""
        header = [column_name(label) for label in frame.columns]
        self._columns = [column for _, column in frame.items()]
        missing = set(map(fold, wanted)) - set(map(fold, header))
        for level, label in enumerate(frame.index.names):
            if label is not None and fold(column_name(label)) in missing:
                header.append(column_name(label))
                self._columns.append(frame.index.get_level_values(level).to_series())
        self.header: Sequence[str] = header
        if not (len(frame) and header):
            raise FraudstreamError("the DataFrame is empty: give one with at least one transaction")
        self._rows, self._rows_read = len(frame), 0
        self._arrays: dict[int, pa.Array] = {}

    def kind_of(self, position: int) -> Kind | None:
        stored = self._array(position).type
        if pa.types.is_nested(stored) or pa.types.is_binary(stored):
            return None
        if isinstance(self._columns[position].dtype, pd.CategoricalDtype):
            return Kind.TEXT
        if pa.types.is_floating(stored):
            return Kind.NUMBER
        kind = kind_of_cells(filled(self.sample(position)), self.decimal)
        return Kind.NUMBER if kind is Kind.BLANK and is_numeric(stored) else kind

    def sample(self, position: int) -> list[str]:
        cells: list[str] = as_texts(self._array(position)[:SAMPLE_ROWS]).to_pylist()
        return cells

    def fraction_read(self) -> float:
        return self._rows_read / self._rows

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        for start in range(0, self._rows, BLOCK_ROWS):
            self._rows_read = end = min(start + BLOCK_ROWS, self._rows)
            cells = {position: self._array(position)[start:end] for position in kinds}
            nested = {
                position: self._columns[position].iloc[start:end].tolist()
                for position, kind in kinds.items()
                if kind is Kind.NESTED and pa.types.is_binary(cells[position].type)
            }
            yield Block(cells | nested, range(start, end), partial(row_text, cells.values()))

    def _array(self, position: int) -> pa.Array:
        if position not in self._arrays:
            self._arrays[position] = _to_arrow(self._columns[position])
        return self._arrays[position]


def _to_arrow(column: pd.Series) -> pa.Array:
    """Keep the column's type if Arrow has it. Otherwise give its text, as in a CSV file."""
    if column.dtype != object or pd.api.types.infer_dtype(column) in UNIFORM_OBJECTS:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            array = pa.array(column, from_pandas=True)
            if isinstance(array, pa.ChunkedArray):
                array = array.combine_chunks()
            if pa.types.is_dictionary(array.type):
                array = array.dictionary_decode()
            if pa.types.is_timestamp(array.type):
                return array.cast(pa.timestamp("us"), safe=False)  # A zone becomes UTC.
            if not isinstance(array.type, pa.BaseExtensionType):
                return array
    cells = column.tolist()
    if any(isinstance(cell, bytes) or pd.api.types.is_list_like(cell) for cell in cells):
        return pa.nulls(len(cells), pa.binary())  # `kind_of` tells the table not to read it.
    return pa.array(list(map(_cell_text, cells)), pa.string(), mask=column.isna().to_numpy(bool))


def _cell_text(cell: object) -> str:
    return str(cell).lower() if pd.api.types.is_bool(cell) else str(cell)
