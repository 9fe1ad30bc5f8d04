"""Finds the header among the first rows of a file, and finds columns in that header."""

from collections.abc import Sequence
from statistics import median_high

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.batch.names import fold
from fraudstream.batch.numbers import parse_number
from fraudstream.batch.roles import ULB_COLUMNS
from fraudstream.errors import FraudstreamError, UsageError

MAX_COLUMNS = 5_000
MAX_TITLE_LINES = 30

Cells = Sequence[str]


class Header:
    """Finds columns by name, ignoring letter case, spaces and underscores."""

    def __init__(self, names: Sequence[str], file_name: str) -> None:
        if len(names) > MAX_COLUMNS:
            raise FraudstreamError(
                f"{file_name} has {len(names):,} columns, above the limit of {MAX_COLUMNS:,}: "
                "save only those that are needed"
            )
        self.file_name = file_name
        self._written = [name.strip().strip("'") for name in names]
        self.names = list(self._written)
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self._written):
            self._positions.setdefault(fold(name), []).append(position)

    def has(self, name: str) -> bool:
        return fold(name) in self._positions

    def find(self, name: str, wanted_by: str = "") -> int:
        if not self.has(name):
            raise UsageError(
                f"{self.file_name} has no column {name} ({wanted_by}): "
                f"choose among {listed(self._written)}"
            )
        alike = self._positions[fold(name)]
        found = [position for position in alike if self._written[position] == name] or alike
        if len(found) > 1:
            raise FraudstreamError(
                f"{self.file_name}: columns {found[0] + 1} and {found[1] + 1} are both "
                f"named {name}; rename or remove one"
            )
        return found[0]

    def adopt(self, name: str) -> int:
        """Find a column, and use this spelling of its name from now on."""
        position = self.find(name)
        self.names[position] = name
        return position


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(mask_cards(name)[:40] for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def starts_table(cells: Cells, below: Sequence[Cells]) -> bool:
    """Whether a row is about as wide as the rows below it. A title above the table is not."""
    usual = median_high(map(width_of, below[:40] or [cells]))
    filled = sum(bool(cell.strip()) for cell in cells)
    is_header = width_of(cells) >= 0.75 * usual and filled > usual / 2
    return usual > 1 and (is_header or (filled > 2 and _is_data(cells)))


def column_names(rows: Sequence[Cells], place: str) -> tuple[list[str], bool]:
    """The names, and whether the first row holds them. Only the ULB data may have no header."""
    if not _is_data(rows[0]):
        return list(rows[0]), True
    if median_high(map(width_of, rows)) == len(ULB_COLUMNS):
        return list(ULB_COLUMNS), False
    raise FraudstreamError(
        f"{place} has numbers where the header should be: add a first line that names the columns"
    )


def width_of(cells: Cells) -> int:
    """The number of cells up to the last one that is not empty."""
    return max((place for place, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def _is_data(cells: Cells) -> bool:
    numbers = sum(parse_number(cell.replace(",", "."), ".") is not None for cell in cells)
    return numbers > 0.75 * len(cells)
