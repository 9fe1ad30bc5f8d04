"""What the fast readers of JSON and Avro give to the decoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fraudstream.batch.batch import Floats, Indexes

ABSENT = float("nan")
"""Stands for a field that a message does not name. Like any NaN, it is a missing value."""


class Parsed(NamedTuple):
    """A row for every message. The rows of the refused messages mean nothing."""

    numbers: Floats
    """The required numbers, side by side."""
    cells: Callable[[str, Indexes], list[Any]]
    """Gives any other field for the given rows. These cells have not been validated."""
    refused: list[int]
    """The messages that must be read one by one."""
