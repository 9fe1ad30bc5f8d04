"""Shows a description in a Python session: as HTML in a notebook, and as text elsewhere."""

from abc import ABC, abstractmethod
from html import escape

from fraudstream.reports.descriptions import Fields

CELL_STYLE = "text-align: left; vertical-align: top; padding: 2px 16px 2px 0"
FIGURE_STYLE = "text-align: right; width: 6em; padding: 2px 16px 2px 0"


class Displayable(ABC):
    """Names from the user's table stay text: markup and control characters are escaped."""

    @abstractmethod
    def _fields(self) -> Fields: ...

    def __repr__(self) -> str:
        fields = self._fields()
        width = max(map(len, fields))
        lines = (f"{name:<{width}}  {_text(value)}" for name, value in fields.items())
        return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

    def _repr_html_(self) -> str:
        rows = (
            f'<tr><th style="{CELL_STYLE}; white-space: nowrap">{escape(name)}</th>'
            f"{_cells(value)}</tr>"
            for name, value in self._fields().items()
        )
        return f'<table style="max-width: 52em">{"".join(rows)}</table>'


def _text(value: str | tuple[str, ...]) -> str:
    return value if isinstance(value, str) else "".join(f"{cell:<14}" for cell in value).rstrip()


def _cells(value: str | tuple[str, ...]) -> str:
    """Every row spans three columns: one for each block of rows, and the rest of the width."""
    if isinstance(value, str):
        return f'<td colspan="3" style="{CELL_STYLE}">{escape(value)}</td>'
    figures = "".join(f'<td style="{FIGURE_STYLE}">{escape(cell)}</td>' for cell in value)
    return f'{figures}<td colspan="{3 - len(value)}"></td>'
