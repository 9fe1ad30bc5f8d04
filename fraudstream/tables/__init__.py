"""Reads transaction tables: CSV, Parquet, Excel, JSON Lines, ARFF, or a folder of such files.

The names load on first use, so that `Source` costs no import of pyarrow or numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fraudstream.tables.source import Source

__all__ = ["Source", "Table", "open_table"]

if TYPE_CHECKING:
    from fraudstream.tables.table import Table, open_table
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("fraudstream.tables.table"), name)
