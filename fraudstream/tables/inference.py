"""Infers each column's kind and the order of dates. It reads on if the first rows do not tell."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from itertools import chain
from statistics import median

import pyarrow as pa
import pyarrow.compute as pc

from fraudstream.batch.numbers import parse_number
from fraudstream.batch.times import (
    COMPACT,
    Clock,
    DateOrder,
    clock_of_numbers,
    date_order_of,
    readings_of,
)
from fraudstream.tables.blocks import Format
from fraudstream.tables.cells import SAMPLE_ROWS, Kind, as_texts, filled, kind_of_cells

SPREADSHEET_DAYS = (36_526, 51_136)
"""A spreadsheet counts days since 1900. These are the years 2000 to 2039."""


@dataclass(frozen=True)
class TypeInference:
    file: Format
    reopen: Callable[[], AbstractContextManager[Format]] | None
    """It is `None` for a pipe, of which only the first rows can be looked at."""

    def kinds(self, positions: Sequence[int]) -> dict[int, Kind]:
        """Columns of objects, arrays or bytes are left out. An empty column counts as text."""
        kinds = {at: kind for at in positions if (kind := self.file.kind_of(at))}
        blank = {at for at in kinds if kinds[at] is Kind.BLANK}
        kinds |= dict.fromkeys(blank, Kind.TEXT)
        with closing(self._cells(sorted(blank))) as blocks:
            while blank and (block := next(blocks, None)):
                for at in list(blank):
                    if cells := filled(pc.unique(block[at]).to_pylist())[:SAMPLE_ROWS]:
                        kinds[at] = kind_of_cells(cells, self.file.decimal)
                        blank.remove(at)
        return kinds

    def time(self, at: int, trained: Clock | None, given: DateOrder | None) -> tuple[Kind, Clock]:
        """Decide how to read times: by `--dates`, else as in training, else by the cells."""
        order = given or (trained or Clock()).date_order
        cells = filled(self.file.sample(at))
        is_compact = bool(cells) and all(map(COMPACT.fullmatch, cells))
        if kind_of_cells(cells, self.file.decimal) in (Kind.NUMBER, Kind.DIGITS) and not is_compact:
            clock = trained or clock_of_numbers(median(self._numbers(at) or [0]))
            return Kind.EPOCH if clock.calendar else Kind.NUMBER, clock
        if order is None and any(readings_of(cell).keys() - {None} for cell in cells):
            with closing(self._cells([at])) as blocks:
                later = (cell for block in blocks for cell in pc.unique(block[at]).to_pylist())
                order = date_order_of(chain(cells, later))
        clock = replace(trained or Clock(), calendar=True, date_order=order)
        return Kind.TIMESTAMP, replace(clock, compact=clock.compact or is_compact)

    def holds_day_numbers(self, at: int) -> bool:
        """Whether a column looks like a spreadsheet's dates and times without their format."""
        numbers, (low, high) = self._numbers(at), SPREADSHEET_DAYS
        return all(low <= n < high for n in numbers) and not all(map(float.is_integer, numbers))

    def _numbers(self, at: int) -> list[float]:
        parsed = (parse_number(cell, self.file.decimal) for cell in self.file.sample(at))
        return [number for number in parsed if number is not None]

    def _cells(self, positions: Sequence[int]) -> Generator[dict[int, pa.Array], None, None]:
        if self.reopen is not None:
            with self.reopen() as file:
                # The first column is seldom empty, which keeps the parser on its fast path.
                first = [0] if file.kind_of(0) else []
                for block in file.blocks(dict.fromkeys([*first, *positions], Kind.TEXT)):
                    yield {at: as_texts(block.cells[at]) for at in positions}
