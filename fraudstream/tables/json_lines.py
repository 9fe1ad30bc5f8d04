"""Reads JSON Lines: one object on each line. Its fields may hold further objects and arrays."""

import logging
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

from pydantic_core import from_json

from fraudstream.batch.envelope import unwrapped
from fraudstream.batch.names import fold
from fraudstream.errors import FraudstreamError
from fraudstream.tables.header import listed
from fraudstream.tables.lines import Lines
from fraudstream.tables.rows import Row, RowFormat

log = logging.getLogger(__name__)

HEADER_CHARACTERS = 4_000_000
"""The fields that appear in this much of the file's start are the table's columns."""


class JsonLines(RowFormat):
    def __init__(
        self, lines: Lines, name: str, fraction_read: Callable[[], float | None], *, unwraps: bool
    ) -> None:
        """`unwraps` says whether Kafka Connect's envelope is removed."""
        self.name, self.header, self._unwraps = name, [], unwraps
        self._positions: dict[str, int] = {}
        self._positions_of = lru_cache(256)(self._match)
        self._has_warned = False
        numbered = ((number, line) for number, line in lines if line.strip())
        first, characters = [], 0
        while characters < HEADER_CHARACTERS and (each := next(numbered, None)):
            first.append(each)
            characters += len(each[1])
        known: set[str] = set()
        for keys in dict.fromkeys(tuple(self._parse(line)[0]) for _, line in first):
            self.header += [key for key in keys if fold(key) not in known]
            known.update(map(fold, keys))
        if not self.header:
            raise FraudstreamError(
                f"{name} is JSON, but not one object on each line: "
                "save it as JSON Lines, CSV or Parquet"
            )
        for position, key in enumerate(self.header):
            self._positions[key] = position
            self._positions.setdefault(fold(key), position)
        super().__init__(name, self._read(chain(first, numbered)), fraction_read)

    def _read(self, lines: Iterator[tuple[int, str]]) -> Iterator[Row]:
        for number, line in lines:
            record, problem = self._parse(line)
            cells: list[Any] = [None] * (len(self.header) + 1)  # The last takes unknown fields.
            for at, value in zip(self._positions_of(tuple(record)), record.values(), strict=True):
                cells[at] = value
            yield Row(number, () if problem else cells[:-1], line, problem)

    def _match(self, keys: tuple[str, ...]) -> list[int]:
        """The column of each field, whatever its letter case. It is -1 for an unknown field."""
        found = [self._positions.get(key, self._positions.get(fold(key), -1)) for key in keys]
        if -1 in found and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s: the field %s is not read, because it appears only after the first %s "
                "characters. To read it, add it to the first line, with null as its value",
                *(self.name, listed([keys[found.index(-1)]]), f"{HEADER_CHARACTERS:,}"),
            )
        # If a record spells a name in two ways, the column's own spelling wins.
        pairs = list(zip(keys, found, strict=True))
        own = {at: key for key, at in pairs if key == self.header[at]}
        return [at if own.get(at, key) == key else -1 for key, at in pairs]

    def _parse(self, line: str) -> tuple[dict[str, Any], str]:
        """The object on a line, or else what is wrong with the line."""
        try:
            record = from_json(line)
        except ValueError as error:
            return {}, f"is not valid JSON ({str(error).replace('line 1 column', 'character')})"
        if not isinstance(record, dict):
            return {}, "is not a JSON object"
        return unwrapped(record) if self._unwraps else record, ""
