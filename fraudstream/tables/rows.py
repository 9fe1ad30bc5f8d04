"""The base of the formats whose library delivers one row at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from fraudstream.batch.arrays import from_texts
from fraudstream.tables.blocks import Block
from fraudstream.tables.cells import SAMPLE_ROWS, Kind, filled, kind_of_cells

BLOCK_CELLS = 200_000
BLOCK_CHARACTERS = 4 << 20
NOT_A_SINGLE_VALUE = "holds an object or an array, but needs a single value"


class Row(NamedTuple):
    line: int
    cells: Sequence[Any]
    """One Python object for each column of the header. A malformed row has none."""
    text: str
    problem: str = ""


class RowFormat:
    unit = "line"
    decimal = "."
    header: Sequence[str]

    def __init__(
        self, name: str, rows: Iterator[Row], fraction_read: Callable[[], float | None]
    ) -> None:
        self.name, self.fraction_read = name, fraction_read
        self._first = list(islice(rows, SAMPLE_ROWS))
        self._rows = chain(self._first, rows)

    def kind_of(self, position: int) -> Kind | None:
        if any(row.cells and isinstance(row.cells[position], dict | list) for row in self._first):
            return None
        return kind_of_cells(filled(self.sample(position)), self.decimal)

    def sample(self, position: int) -> list[str]:
        return [as_text(row.cells[position]) for row in self._first if row.cells]

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        rows, characters = [], 0
        for row in self._rows:
            rows.append(row)
            characters += len(row.text)
            if len(rows) * len(self.header) >= BLOCK_CELLS or characters >= BLOCK_CHARACTERS:
                yield self._block(rows, kinds)
                rows, characters = [], 0
        yield self._block(rows, kinds)

    def problems_of(self, cells: list[Any], kind: Kind) -> dict[int, str]:
        """Find the cells that are wrong in a way that their text would not show."""
        if {dict, list}.isdisjoint(map(type, cells)):
            return {}
        nested = (at for at, cell in enumerate(cells) if isinstance(cell, dict | list))
        return dict.fromkeys(nested, NOT_A_SINGLE_VALUE)

    def _block(self, rows: list[Row], kinds: Mapping[int, Kind]) -> Block:
        malformed = {at: row.problem for at, row in enumerate(rows) if row.problem}
        columns = {at: [row.cells[at] if row.cells else None for row in rows] for at in kinds}
        for position, kind in kinds.items():
            if kind is not Kind.NESTED:
                for at, problem in self.problems_of(columns[position], kind).items():
                    malformed.setdefault(at, f"column {self.header[position]} {problem}")
                columns[position] = from_texts(map(as_text, columns[position]))
        return Block(columns, [row.line for row in rows], lambda at: rows[at].text, malformed)


def as_text(cell: object) -> str:
    """Write a cell as a CSV file would hold it. A number keeps all of its digits."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else repr(cell)
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
