"""Finds a CSV file's header, delimiter and decimal mark in its first lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from statistics import median_high

from fraudstream.batch.numbers import parse_number, without_currency
from fraudstream.batch.roles import ULB_COLUMNS
from fraudstream.errors import FraudstreamError

SAMPLE_LINES = 200
MAX_TITLE_LINES = 30

RECORD = re.compile(r'(?:(?<![^,;\t|\n])"(?:[^"]|""){0,10000}+"(?=[,;\t|\n])|[^\n])*+\n')
QUOTED = re.compile(r'"[^"]*"|["\']')
FRACTION = re.compile(r"[-+]?(?:\d[\d.,]*)?([.,])\d+(?:[eE][-+]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,]\d{3})+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str
    header: list[str]
    lines_before_data: int
    sample: list[list[str]]
    """The first rows that have the header's width."""


def find_dialect(text: str, name: str) -> Dialect:
    numbered = list(islice(_records(text), SAMPLE_LINES))
    if not numbered:
        raise FraudstreamError(f"{name} is empty: it needs a header and at least one row")
    lines = [line for _, line in numbered]
    try:
        start, delimiter = _find_table(lines)
        rows = [split(line, delimiter) for line in lines[start:]]
    except csv.Error as error:
        raise FraudstreamError(f"{name} does not start as CSV does: {error}") from error
    header, place = rows[0], numbered[start][0]
    if not _is_data(header):
        rows, lines_before_data = rows[1:], place.stop - 1
    elif _usual_width(rows) == len(ULB_COLUMNS):
        header, lines_before_data = list(ULB_COLUMNS), place.start - 1
    else:
        raise FraudstreamError(
            f"{name}, line {place.start}: numbers where the header should be; "
            "add a first line that names the columns"
        )
    width = len(header)
    sample = [row[:width] for row in rows if len(row) >= width >= _width(row) and row != header]
    return Dialect(delimiter, _decimal_mark(sample), header, lines_before_data, sample)


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _records(text: str) -> Iterator[tuple[range, str]]:
    """Each row that is not empty, put on one line, with the numbers of the lines that it takes."""
    lines = range(1, 1)
    for record in RECORD.finditer(text):
        lines = range(lines.stop, lines.stop + record[0].count("\n"))
        if record[0].strip(' \t\n,;|"'):
            yield lines, record[0][:-1].replace("\n", " ")


def _find_table(lines: Sequence[str]) -> tuple[int, str]:
    """The first line that is about as wide as those below it, and its delimiter."""
    for start, line in enumerate(lines[:MAX_TITLE_LINES]):
        delimiter = _sniff(lines[start : start + 5])
        if delimiter is None:
            continue
        cells = split(line, delimiter)
        below = [split(other, delimiter) for other in lines[start + 1 : start + 41]]
        usual = _usual_width(below or [cells])
        filled = sum(bool(cell.strip()) for cell in cells)
        is_header = _width(cells) >= 0.75 * usual and filled > usual / 2
        if usual > 1 and (is_header or (filled > 2 and _is_data(cells))):
            return start, delimiter
    return 0, _sniff(lines[:1]) or ","


def _sniff(lines: Sequence[str]) -> str | None:
    """The delimiter that the lines share or, as they may be ragged, that of the first."""
    bare = [QUOTED.sub("", line) for line in lines]
    for sample in ("\n".join(bare), bare[0]):
        with suppress(csv.Error):
            return csv.Sniffer().sniff(sample, delimiters=",;\t|").delimiter
    return None


def _width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    return median_high(map(_width, rows))


def _is_data(cells: Sequence[str]) -> bool:
    numbers = sum(parse_number(cell.replace(",", "."), ".") is not None for cell in cells)
    return numbers > 0.75 * len(cells)


def _decimal_mark(sample: Sequence[Sequence[str]]) -> str:
    """The mark that most fractions use. A cell such as 1,234 could be either, and has no say."""
    marks = [
        fraction[1]
        for row in sample
        for cell in map(without_currency, map(str.strip, row))
        if (fraction := FRACTION.fullmatch(cell)) and not MAYBE_THOUSANDS.fullmatch(cell)
    ]
    return "," if marks.count(",") > marks.count(".") else "."
