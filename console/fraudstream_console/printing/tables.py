"""Tables as lines of plain text, laid out by Rich.

A cell may hold text from a file or a topic. It is never read as markup, its control characters
are written out, and it is never wrapped or cut, however narrow the terminal is.
"""

import sys
from collections.abc import Container, Iterable, Mapping, Sequence

from fraudstream_console.printing.terminal import printable

GAP = 2


def table_lines(rows: Iterable[Sequence[object]], *, align_right: bool = False) -> list[str]:
    """Lay out a whole table. Each column is as wide as its widest cell.

    >>> table_lines([["model", "[red]net"], ["rows", 7]])
    ['model  [red]net', 'rows   7']
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, GAP))
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    for column in table.columns:
        column.justify = "right" if align_right else "left"
    lines = Console(width=sys.maxsize, height=1).render_lines(table, pad=False)
    return ["".join(part.text for part in line).rstrip() for line in lines]


def table_line(cells: Iterable[str], widths: Iterable[int], right: Container[int] = ()) -> str:
    """Lay out one line of a table that is printed as it grows.

    The later rows are not known yet, so each column has a fixed width. A longer cell moves the
    rest of its line. `right` holds the indexes of the columns that are aligned to the right.

    >>> table_line(["a", "1.5", "long"], [3, 4, 2], right=[1])
    'a     1.5  long'
    """
    from rich.cells import cell_len

    padded = []
    for index, (text, width) in enumerate(zip(map(printable, cells), widths, strict=False)):
        spaces = " " * (width - cell_len(text))
        padded.append(spaces + text if index in right else text + spaces)
    return (" " * GAP).join(padded).rstrip()


def show_table(rows: Iterable[Sequence[object]]) -> None:
    print("\n".join(table_lines(rows)), flush=True)


def show_fields(fields: Mapping[str, object]) -> None:
    """Print a command's result as names and values."""
    show_table(fields.items())
