"""A file, and what the user said about how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fraudstream.batch.roles import Roles
from fraudstream.batch.times import DateOrder

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping
    from fraudstream.tables.blocks import Format

STANDARD_STREAM = Path("-")


@dataclass(frozen=True)
class BadRow:
    line: int
    """The line on which it starts, or its row number in a format that has no lines."""
    problem: str
    text: str
    file: str = ""
    """The name of its file, if the table is a folder."""


@dataclass(frozen=True)
class Source:
    path: Path
    """A file or a folder of files. `Path("-")` is standard input."""
    roles: Roles = field(default_factory=Roles)
    skip_bad_rows: bool = False
    encoding: str | None = None
    """With `None`, text in UTF-8, UTF-16 or Windows-1252 is recognised."""
    on_skip: Callable[[BadRow], None] | None = None
    """Is called with each skipped row, every time that the file is read."""
    date_order: DateOrder | None = None
    frame: "Format | None" = None
    """A DataFrame to read in place of a file. `path` then only names it in messages."""
    sheet: str | None = None
    """Which sheet to read, if the file is a workbook that has several."""
    mapping: "FieldMapping | None" = None
    on_filtered: Callable[[int], None] | None = None
    """Is told how many rows the mapping's filter has skipped so far in one reading of the file."""

    @property
    def is_pipe(self) -> bool:
        """A pipe can be read only once."""
        return self.frame is None and (self.path == STANDARD_STREAM or self.path.is_fifo())

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else str(self.path)
