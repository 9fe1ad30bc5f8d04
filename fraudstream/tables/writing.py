"""Writes tables whole or not at all: CSV, gzipped CSV or Parquet, by the file's suffix."""

import gzip
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fraudstream.batch.arrays import from_texts, text_scalar
from fraudstream.files import whole_file
from fraudstream.tables.source import STANDARD_STREAM


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yields `write(part)`. Every part has the columns of the first. `-` is standard output."""
    with ExitStack() as stack:
        to_stdout = path == STANDARD_STREAM
        file = sys.stdout.buffer if to_stdout else stack.enter_context(whole_file(path))
        stack.callback(file.flush)
        append: Callable[[pa.Table], object] | None = None

        def begin(schema: pa.Schema) -> Callable[[pa.Table], object]:
            if path.suffix.lower() == ".parquet":
                from pyarrow.parquet import ParquetWriter

                writer = stack.enter_context(ParquetWriter(file, schema))
                return lambda part: writer.write_table(part)
            put: Callable[[bytes], int] = file.write
            if path.suffix.lower() == ".gz":
                put = stack.enter_context(gzip.GzipFile("", "wb", 1, file, mtime=0)).write
            put(csv_lines([from_texts([name]) for name in schema.names]))
            return lambda part: put(csv_lines(part.columns))

        def write(part: pa.Table) -> None:
            nonlocal append
            append = append or begin(part.schema)
            append(part)

        yield write


def csv_lines(columns: Sequence[pa.Array]) -> bytes:
    """Numbers get the fewest digits that read back the same. Text is quoted only if needed."""
    cells = list(map(_cells, columns))
    lines = pc.binary_join_element_wise(*cells, text_scalar(",")).to_pylist()
    return "\n".join([*lines, ""]).encode()


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_string(column.type):
        return _escape_formulas(column)
    if pa.types.is_floating(column.type) and pc.any(missing := pc.is_nan(column)).as_py():
        return pc.if_else(missing, text_scalar(""), column.cast(pa.string()))
    return pc.coalesce(column.cast(pa.string()), text_scalar(""))


def _escape_formulas(texts: pa.Array) -> pa.Array:
    """An apostrophe keeps a spreadsheet from running text as a formula. A number stays one."""
    if not pc.any(pc.match_substring_regex(texts, r'^[=+\-@ ]|[",;\t\r\n]')).as_py():
        return texts
    is_number = pc.match_substring_regex(texts, r"^[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?$")
    # Where spreadsheets split on semicolons or tabs, a cell also starts after one of those.
    defused = pc.replace_substring_regex(texts, r'(^|[;\t\r\n])([ "]*[=+\-@])', r"\1'\2")
    texts = pc.replace_substring(pc.if_else(is_number, texts, defused), '"', '""')
    return pc.replace_substring_regex(texts, r'(?s)^.*[",;\t\r\n].*$', r'"\0"')
