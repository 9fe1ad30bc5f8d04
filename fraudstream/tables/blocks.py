"""What a file format hands to the table: columns of cells that have not been validated yet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.tables.cells import Kind, Problems


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one file."""

    cells: Mapping[int, pa.Array | list[Any]]
    """By position in the header. Only a `Kind.NESTED` column may be a list of Python objects."""
    lines: Sequence[int]
    """The line on which each row starts, or its row number in a format that has no lines."""
    text: Callable[[int], str]
    """Gives the text of the row at an index, so that a skipped row can be saved."""
    malformed: Problems = field(default_factory=dict)
    file: "Format | None" = None
    """The file that holds these rows, if the table is a folder."""
    kept: NDArray[np.bool_] | None = None
    """With a mapping: which of the file's rows passed its filter, and so are in this block."""


class Format(Protocol):
    name: str
    header: Sequence[str]
    decimal: str
    unit: str
    """What `Block.lines` counts: "line" or "row"."""

    def kind_of(self, position: int) -> Kind | None:
        """What a column seems to hold. It is `None` for objects, arrays and bytes."""

    def sample(self, position: int) -> list[str]:
        """The first cells of a column."""

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        """Read these columns of every data row, a few thousand rows at a time."""

    def fraction_read(self) -> float | None: ...
