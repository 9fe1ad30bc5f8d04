"""Reads one sheet of an Excel workbook with calamine, which holds the whole sheet in memory."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.tables.cells import SAMPLE_ROWS, Kind
from fraudstream.tables.dialect import decimal_mark
from fraudstream.tables.header import MAX_TITLE_LINES, column_names, listed, starts_table
from fraudstream.tables.rows import Row, RowFormat, as_text

LEAST_OF_16_DIGITS = 1e15
"""Excel keeps 15 digits of a number, and replaces the others with zeros."""


class Workbook(RowFormat):
    unit = "row"

    def __init__(self, file: IO[bytes], name: str, sheet_name: str | None) -> None:
        try:
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), name, sheet_name)
        except (CalamineError, OSError) as error:
            raise FraudstreamError(
                f"{name} cannot be read as an Excel workbook ({error}): copy it again if it is "
                "damaged, remove its password if it has one, or save the sheet as CSV"
            ) from error
        self._number, last = 0, (sheet.end or (0, 0))[0] + 1
        start_of_sheet = islice(sheet.iter_rows(), SAMPLE_ROWS)
        self.decimal = decimal_mark(
            [[c for c in row if isinstance(c, str)] for row in start_of_sheet]
        )
        rows = self._read(sheet)
        first = list(islice(rows, SAMPLE_ROWS))
        if not first:
            raise FraudstreamError(f"{name} is empty: it needs a header and at least one row")
        cells = [row.cells for row in first]
        titles = range(min(len(first), MAX_TITLE_LINES))
        start = next((at for at in titles if starts_table(cells[at], cells[at + 1 :])), 0)
        self.header, has_header = column_names(cells[start:], f"{name}, row {first[start].line}")
        data = (row for row in chain(first[start + has_header :], rows) if row.cells != self.header)
        super().__init__(name, data, lambda: self._number / last)

    def problems_of(self, cells: list[Any], kind: Kind) -> dict[int, str]:
        problem = (
            "is an id that has lost digits, because Excel keeps only 15 digits of a number "
            "(export the column again, as text)"
        )
        is_id = kind in (Kind.ID, Kind.ENTITY)
        return {at: problem for at, cell in enumerate(cells) if is_id and _is_rounded(cell)}

    def _read(self, sheet: CalamineSheet) -> Iterator[Row]:
        rows: Iterator[list[Any]] = sheet.iter_rows(preserve_errors=True)
        for self._number, values in enumerate(rows, 1):
            cells = [_text(value, self.decimal) for value in values]
            if any(map(str.strip, cells)):
                yield Row(self._number, cells, ",".join(cells))


def _choose_sheet(book: CalamineWorkbook, name: str, wanted: str | None) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted in book.sheet_names:
        return load(wanted)
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if wanted is None and len(names) > 1:
        names = [each for each in names if _holds_table(load(each))] or names[:1]
    if wanted is None and len(names) == 1:
        return load(names[0])
    problem = "has several sheets" if wanted is None else f"has no sheet {wanted}"
    raise UsageError(f"{name} {problem}: choose among {listed(names)} with --sheet")


def _holds_table(sheet: CalamineSheet) -> bool:
    """An empty sheet does not, and neither does one with only a column of notes."""
    return sheet.height > 1 and sheet.width > 1


def _text(cell: Any, decimal: str) -> str:
    """A workbook stores every number as a float. An error cell shows its text, such as #REF!."""
    if isinstance(cell, float):
        if abs(cell) >= LEAST_OF_16_DIGITS:
            return f"{cell:.1f}"
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return as_text(getattr(cell, "value", cell))


def _is_rounded(text: str) -> bool:
    return text.endswith("0.0") and text[:-2].isdecimal() and float(text) >= LEAST_OF_16_DIGITS
