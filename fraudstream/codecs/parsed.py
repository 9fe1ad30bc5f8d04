"""What the decoder asks of the reader of a message format, and what the reader gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from fraudstream.batch.batch import Floats, Indexes
from fraudstream.batch.faults import Fault
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.validation import Cells

ABSENT = float("nan")
"""Stands for a field that a message does not name. Like any NaN, it is a missing value."""
ARRAYS = (list, tuple, np.ndarray)

ReadCells = Callable[[ColumnPath, Indexes], Cells]
"""Gives the value at a path for the given rows. These cells have not been validated."""


class UnreadableSchema(ValueError):
    """Its text says why no message can be read with a schema, and quotes nothing of it."""


class Wanted:
    """The paths that are read from each message, and which keys count as spellings of them."""

    def __init__(
        self,
        kinds: Mapping[ColumnPath, str],
        numbers: Sequence[str] = (),
        exact: Collection[ColumnPath] = (),
    ) -> None:
        """`kinds` is "number" or "time" for a path whose value may be parsed as a float.

        `numbers` are the required numbers at the top level. The `exact` paths have one spelling.
        """
        self.kinds, self.numbers, self._exact = kinds, numbers, exact
        self.spellings = lru_cache(1024)(self._spellings)
        self.top_keys = lru_cache(64)(self._top_keys)

    def find(self, record: Any, path: ColumnPath) -> Any:
        """The value at a path in nested dicts and lists, or `ABSENT`."""
        for depth, step in enumerate(path, 1):
            if isinstance(step, int):
                has_element = isinstance(record, ARRAYS) and step < len(record)
                record = record[step] if has_element else ABSENT
            elif not isinstance(record, dict):
                return ABSENT
            elif step in record:
                record = record[step]
            else:
                keys = self.spellings(path[:depth], tuple(record))
                record = record[keys[0]] if keys else ABSENT
        return record

    def _spellings(self, path: ColumnPath, keys: tuple[str, ...]) -> list[str]:
        """Those of an object's keys that spell the last name of the path. The first one wins."""
        name = str(path[-1])
        alike = [] if path in self._exact else [key for key in keys if fold(key) == fold(name)]
        return [name] * (name in keys) + sorted(set(alike) - {name})

    def _top_keys(self, keys: tuple[str, ...]) -> dict[str, str]:
        """The key that holds each wanted name at the top level."""
        found = ((path, self.spellings(path, keys)) for path in self.kinds if len(path) == 1)
        return {str(path[0]): spellings[0] for path, spellings in found if spellings}


class Parsed(NamedTuple):
    """A row for every message. The rows of the refused messages mean nothing."""

    cells: ReadCells
    refused: list[int]
    """The messages that must be read one by one."""
    numbers: Floats | None = None
    """A shortcut: `Wanted.numbers` side by side. `cells` is then not asked for them."""


class FormatReader(Protocol):
    """Reads the messages that begin with `marker`. A message without a known marker is JSON."""

    marker: bytes

    def start_batch(self) -> None:
        """Called before each batch."""

    def read_many(self, values: Sequence[bytes | None], wanted: Wanted) -> Parsed | None:
        """A batch whose first message has the marker, or `None` to have it read one by one."""

    def read_one(self, value: bytes) -> dict[str, Any] | Fault:
        """A message as nested dicts and lists with text keys, or why it cannot be read."""
