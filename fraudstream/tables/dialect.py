"""Finds a CSV file's header, delimiter and decimal mark in its first lines."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from fraudstream.batch.numbers import without_currency
from fraudstream.errors import FraudstreamError
from fraudstream.tables.cells import SAMPLE_ROWS
from fraudstream.tables.header import MAX_TITLE_LINES, column_names, starts_table, width_of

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
    numbered = list(islice(_records(text), SAMPLE_ROWS))
    if not numbered:
        raise FraudstreamError(f"{name} is empty: it needs a header and at least one row")
    lines = [line for _, line in numbered]
    try:
        start, delimiter = _find_table(lines)
        rows = [split(line, delimiter) for line in lines[start:]]
    except csv.Error as error:
        raise FraudstreamError(f"{name} cannot be read as CSV ({error}): check the file") from error
    place = numbered[start][0]
    header, has_header = column_names(rows, f"{name}, line {place.start}")
    lines_before_data = place.stop - 1 if has_header else place.start - 1
    width = len(header)
    sample = [row[:width] for row in rows if len(row) >= width >= width_of(row) and row != header]
    return Dialect(delimiter, decimal_mark(sample), header, lines_before_data, sample)


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _records(text: str) -> Iterator[tuple[range, str]]:
    """Yield each row that is not empty as one line, with the line numbers that it covers."""
    lines = range(1, 1)
    for record in RECORD.finditer(text):
        lines = range(lines.stop, lines.stop + record[0].count("\n"))
        if record[0].strip(' \t\n,;|"'):
            yield lines, record[0][:-1].replace("\n", " ")


def _find_table(lines: Sequence[str]) -> tuple[int, str]:
    """The index of the line on which the table starts, and its delimiter."""
    for start, line in enumerate(lines[:MAX_TITLE_LINES]):
        delimiter = _sniff(lines[start : start + 5])
        if delimiter is None:
            continue
        below = [split(other, delimiter) for other in lines[start + 1 : start + 41]]
        if starts_table(split(line, delimiter), below):
            return start, delimiter
    return 0, _sniff(lines[:1]) or ","


def _sniff(lines: Sequence[str]) -> str | None:
    """The delimiter that all lines share. If their widths differ, the first line decides."""
    bare = [QUOTED.sub("", line) for line in lines]
    for sample in ("\n".join(bare), bare[0]):
        with suppress(csv.Error):
            return csv.Sniffer().sniff(sample, delimiters=",;\t|").delimiter
    return None


def decimal_mark(sample: Sequence[Sequence[str]]) -> str:
    """The mark that most fractions use. An ambiguous cell such as 1,234 is not counted."""
    marks = [
        fraction[1]
        for row in sample
        for cell in map(without_currency, map(str.strip, row))
        if (fraction := FRACTION.fullmatch(cell)) and not MAYBE_THOUSANDS.fullmatch(cell)
    ]
    return "," if marks.count(",") > marks.count(".") else "."
