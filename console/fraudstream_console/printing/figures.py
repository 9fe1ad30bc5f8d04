"""Prints the description of a model or of an evaluation."""

from fraudstream.reports.descriptions import Fields
from fraudstream_console.printing.tables import show_fields, table_line

FIGURE_WIDTH = 12


def show_description(fields: Fields) -> None:
    def line(value: str | tuple[str, ...]) -> str:
        return value if isinstance(value, str) else table_line(value, [FIGURE_WIDTH] * len(value))

    show_fields({name: line(value) for name, value in fields.items()})
