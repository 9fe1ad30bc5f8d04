"""Reads CSV a megabyte at a time.

pyarrow parses a part in which each line is one well-formed row. Any other part goes through the
`csv` module, which is slower but can say on which line each row begins.
"""

import csv
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fraudstream.batch.arrays import from_texts
from fraudstream.tables.blocks import Block
from fraudstream.tables.cells import Kind, Problems, filled, kind_of_cells
from fraudstream.tables.dialect import find_dialect, split
from fraudstream.tables.lines import MAX_LINE_LENGTH, Lines

log = logging.getLogger(__name__)

USUAL_MISSING_WORDS = ["", "NA", "NULL", "null", "\\N"]
"""pyarrow reads these as missing numbers. Other spellings are read too, but more slowly."""


class Delimited:
    unit = "line"

    def __init__(self, lines: Lines, name: str, fraction_read: Callable[[], float | None]) -> None:
        start = lines.read()
        self._dialect = find_dialect(start, name)
        lines.put_back(start.split("\n", self._dialect.lines_before_data)[-1])
        self.name = name
        self._lines = lines
        self.fraction_read = fraction_read
        self.header: Sequence[str] = self._dialect.header
        self.decimal = self._dialect.decimal

    def kind_of(self, position: int) -> Kind:
        return kind_of_cells(filled(self.sample(position)), self.decimal)

    def sample(self, position: int) -> list[str]:
        return [row[position] for row in self._dialect.sample]

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        first = self._lines.number
        while text := self._lines.read():
            lines = range(first, self._lines.number)
            block = self._parse_at_once(text, lines, kinds) or self._parse_by_row(
                text, first, kinds
            )
            yield block
            first = self._lines.number
        if self._lines.ends_mid_line and kinds.get(len(self.header) - 1) not in (None, Kind.LABEL):
            # 149.62 cut to 149 is still a number, and many sound files end without a line end.
            log.warning(
                "%s, line %d has no line end: if the file was cut short, column %r is wrong there",
                *(self.name, first - 1, self.header[-1].strip()),
            )

    def _parse_at_once(self, text: str, lines: range, kinds: Mapping[int, Kind]) -> Block | None:
        last_line = text[text.rfind("\n", 0, -1) + 1 :]
        if last_line.count('"') % 2 or ('"' in text and " " in text and ' "' in text):
            return None
        types = {
            str(position): pa.float64() if kind is Kind.NUMBER else pa.string()
            for position, kind in kinds.items()
        }
        encoded = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(encoded),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(self.header)))),
                    block_size=len(encoded) + 1,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._dialect.delimiter, newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=USUAL_MISSING_WORDS,
                    decimal_point=self.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        cells = {position: table[str(position)].chunk(0) for position in kinds}
        if self._may_hold_non_rows(cells):
            return None
        split_text: list[str] = []

        def row_text(position: int) -> str:
            if not split_text:
                split_text.extend(text.split("\n"))
            return split_text[position]

        return Block(cells, lines, row_text)

    def _may_hold_non_rows(self, cells: Mapping[int, pa.Array]) -> bool:
        """Whether some row could be empty or a repeated header, judging by all of its cells."""
        if any(pa.types.is_floating(each.type) and not each.null_count for each in cells.values()):
            return False
        suspects = None
        for position, column in cells.items():
            if pa.types.is_floating(column.type):
                shown = column.is_null()
            else:
                signs = from_texts(["", self.header[position].strip()])
                shown = pc.is_in(pc.utf8_trim_whitespace(pc.utf8_ltrim(column, "\ufeff")), signs)
            suspects = shown if suspects is None else pc.and_(suspects, shown)
            if not pc.any(suspects).as_py():
                return False
        return True

    def _parse_by_row(self, text: str, first: int, kinds: Mapping[int, Kind]) -> Block:
        lines = text.split("\n")[:-1]
        end, at = len(lines), 0
        rows: list[list[str]] = []
        starts: list[int] = []
        texts: list[str] = []
        malformed: Problems = {}
        blanks = f" \t{self._dialect.delimiter}"
        while at < end:
            if not lines[at].strip(blanks):
                at += 1
                continue
            cells, used, problem = self._next_row(lines, at)
            if problem or (any(map(str.strip, cells)) and not self._is_header(cells)):
                if problem:
                    malformed[len(rows)] = problem
                rows.append([""] * len(self.header) if problem else cells)
                starts.append(first + at)
                texts.append("\n".join(lines[at : at + used]))
            at += used
        self._lines.put_back("".join(f"{line}\n" for line in lines[at:]))
        columns = {position: from_texts(row[position] for row in rows) for position in kinds}
        return Block(columns, starts, texts.__getitem__, malformed)

    def _is_header(self, cells: list[str]) -> bool:
        """Files that were joined with `cat` repeat the header, perhaps with a byte-order mark."""
        return cells[1:] == self.header[1:] and cells[0].strip('\ufeff"') == self.header[0]

    def _next_row(self, lines: list[str], at: int) -> tuple[list[str], int, str | None]:
        """The cells, the number of lines that they take, and what is wrong with them.

        A bad row takes one line, so that a stray quote cannot swallow the rows below it.
        """
        delimiter = self._dialect.delimiter
        reader = csv.reader(
            self._lines_from(lines, at), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            cells = next(reader)
            if reader.line_num == 1 or len(cells) == len(self.header):
                return cells, reader.line_num, self._width_problem(cells)
        except csv.Error:
            pass
        try:
            cells = split(lines[at] + "\n", delimiter)
        except csv.Error as error:
            return [], 1, str(error)
        if cells[-1].endswith("\n"):
            column = self.header[min(len(cells), len(self.header)) - 1].strip()
            return [], 1, f"the quote that opens in column {column} is never closed"
        return cells, 1, self._width_problem(cells)

    def _lines_from(self, lines: list[str], at: int) -> Iterator[str]:
        """Yield the lines of one row. More are read if a quoted cell continues past `lines`."""
        length = 0
        while length <= MAX_LINE_LENGTH:
            if at == len(lines):
                lines.extend(self._lines.read().split("\n")[:-1])
            if at == len(lines):
                return
            yield lines[at] + "\n"
            length += len(lines[at]) + 1
            at += 1

    def _width_problem(self, cells: list[str]) -> str | None:
        width = len(self.header)
        counts = f"has {len(cells)} of {width} fields"
        if any(map(str.strip, cells[width:])):
            return f"has {len(cells)} fields, but the header has {width}"
        if len(cells) >= width or not any(map(str.strip, cells)):
            return None
        if len(cells) == 1 and self._dialect.delimiter in cells[0]:
            return "the whole row is inside quotes, so it is read as one field (remove the quotes)"
        return f"{counts}, and stops before column {self.header[len(cells)].strip() or width}"
