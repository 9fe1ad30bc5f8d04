"""A file, and what the user said about how to read it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fraudstream.batch.roles import Roles
from fraudstream.batch.times import DateOrder

if TYPE_CHECKING:
    from fraudstream.tables.blocks import Format

STANDARD_STREAM = Path("-")
DEFAULT_ENCODING = "utf-8-sig"


@dataclass(frozen=True)
class BadRow:
    line: int
    """Its first line in a CSV file; its row number in a Parquet file."""
    problem: str
    text: str


@dataclass(frozen=True)
class Source:
    path: Path
    """`Path("-")` is standard input."""
    roles: Roles = field(default_factory=Roles)
    skip_bad_rows: bool = False
    encoding: str = DEFAULT_ENCODING
    on_skip: Callable[[BadRow], None] | None = None
    """Hears of each skipped row, on every pass over the file."""
    date_order: DateOrder | None = None
    frame: "Format | None" = None
    """A DataFrame to read in place of a file. `path` then only names it in messages."""

    @property
    def is_pipe(self) -> bool:
        """A pipe can be read only once."""
        return self.frame is None and (self.path == STANDARD_STREAM or self.path.is_fifo())

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_STREAM else str(self.path)
