"""Reads ARFF, the format of Weka and OpenML, with liac-arff."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import arff

from fraudstream.errors import FraudstreamError
from fraudstream.tables.lines import Lines
from fraudstream.tables.rows import Row, RowFormat

MAX_HEADER_CHARACTERS = 4_000_000
CONVERTED_TYPE = re.compile(
    r"""^(@attribute\s+(?:'[^']*'|"[^"]*"|\S+))\s+(?:numeric|real|integer|date)\b.*""", re.I
)
"""These attributes are read as strings. The library would round long ids, and it has no dates."""


class Arff(RowFormat):
    def __init__(self, lines: Lines, name: str, fraction_read: Callable[[], float | None]) -> None:
        self._number, self._line = 0, ""
        self._lines = self._content(lines)
        self._declarations: list[str] = []
        try:
            attributes = self._load(self._declare())["attributes"]
        except (arff.ArffException, ValueError) as error:
            raise FraudstreamError(
                f"{name}, line {self._number}: the ARFF header cannot be read. It needs @relation, "
                f"one @attribute line for each column and then @data, within "
                f"{MAX_HEADER_CHARACTERS:,} characters"
            ) from error
        self.header = [column for column, _ in attributes]
        super().__init__(name, self._read(), fraction_read)

    def _content(self, lines: Lines) -> Iterator[str]:
        for number, line in lines:
            if line.strip() and not line.lstrip().startswith("%"):
                self._number, self._line = number, line
                yield line.strip()

    def _declare(self) -> Iterator[str]:
        characters = 0
        while characters <= MAX_HEADER_CHARACTERS and (line := next(self._lines, "")):
            characters += len(line)
            keyword_and_rest = " ".join(line.split(maxsplit=1))
            self._declarations.append(CONVERTED_TYPE.sub(r"\1 string", keyword_and_rest))
            yield self._declarations[-1]

    def _read(self) -> Iterator[Row]:
        """The library stops at a bad row, so it is started again on the line after each one."""
        while True:
            try:
                for cells in self._load(chain(self._declarations, self._lines))["data"]:
                    yield Row(self._number, cells, self._line)
                return
            except arff.BadNominalValue:
                problem = "has a value that its @attribute line does not list"
            except (arff.ArffException, ValueError, csv.Error):
                problem = f"does not have one value for each of the {len(self.header)} attributes"
            yield Row(self._number, (), self._line, problem)

    @staticmethod
    def _load(lines: Iterator[str]) -> Any:
        return arff.load(lines, return_type=arff.DENSE_GEN)
