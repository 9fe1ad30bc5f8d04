"""Reads Parquet a few thousand rows at a time, however large its row groups are."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fraudstream.errors import FraudstreamError
from fraudstream.tables.blocks import Block
from fraudstream.tables.cells import (
    SAMPLE_ROWS,
    Kind,
    as_texts,
    filled,
    is_numeric,
    kind_of_cells,
    row_text,
)
from fraudstream.tables.lines import MAX_LINE_LENGTH

BLOCK_ROWS = 8192
BLOCK_BYTES = 16 << 20
MAX_FOOTER_BYTES = 32 << 20
MAX_TEXT_CHUNK_BYTES = 256 << 20
"""The most that one text column of one row group may take once it is decompressed."""


class Parquet:
    unit = "row"
    decimal = "."

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._rows_read = 0
        with self._explaining_damage():
            self._refuse_large_footer(file)
            self._open = partial(pq.ParquetFile, file, buffer_size=1 << 16, pre_buffer=False)
            self._file = self._open()
            self._schema = self._file.schema_arrow
        self.header: Sequence[str] = self._schema.names

    def kind_of(self, position: int) -> Kind | None:
        stored = self._schema.field(position).type
        if pa.types.is_nested(stored) or pa.types.is_binary(stored):
            return None
        if pa.types.is_integer(stored) or pa.types.is_decimal(stored):
            is_long = kind_of_cells(filled(self.sample(position)), ".") is Kind.DIGITS
            return Kind.DIGITS if is_long else Kind.NUMBER
        return Kind.NUMBER if is_numeric(stored) or pa.types.is_duration(stored) else Kind.TEXT

    def sample(self, position: int) -> list[str]:
        with self._explaining_damage():
            batch = next(self._batches([self.header[position]]), None)
            return [] if batch is None else as_texts(batch[0][:SAMPLE_ROWS]).to_pylist()

    def fraction_read(self) -> float:
        return self._rows_read / max(int(self._file.metadata.num_rows), 1)

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        names = {position: self.header[position] for position in kinds}
        with self._explaining_damage():
            for batch in self._batches(list(names.values())):
                first = self._rows_read + 1
                self._rows_read += len(batch)
                cells = {position: batch[name] for position, name in names.items()}
                yield Block(
                    cells, range(first, first + len(batch)), partial(row_text, batch.columns)
                )

    def _batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Text is first read as a dictionary, to measure it before it takes any more memory."""
        texts = self._text_columns(names)
        file = self._open(metadata=self._file.metadata, read_dictionary=texts)
        rows = min(BLOCK_ROWS, BLOCK_BYTES // (8 * len(names)))
        for batch in file.iter_batches(rows, columns=names, use_threads=False):
            widest = sum(self._longest_cell(batch[name], name) for name in texts)
            step = max(1, BLOCK_BYTES // (widest + 1))
            for start in range(0, len(batch), step):
                part = batch.slice(start, step)
                columns = [
                    part[name].dictionary_decode() if name in texts else part[name]
                    for name in names
                ]
                yield pa.RecordBatch.from_arrays(columns, names)

    def _text_columns(self, names: list[str]) -> list[str]:
        metadata, wanted = self._file.metadata, set(names)
        texts = {
            position: column.path
            for position, column in enumerate(self._file.schema)
            if column.path in wanted and column.physical_type == "BYTE_ARRAY"
        }
        for group, position in product(range(metadata.num_row_groups), texts):
            size = metadata.row_group(group).column(position).total_uncompressed_size
            if size > MAX_TEXT_CHUNK_BYTES:
                raise FraudstreamError(
                    f"{self.name}, column {texts[position]}: {size:,} bytes in one row group is "
                    f"over the limit of {MAX_TEXT_CHUNK_BYTES >> 20} MiB; --drop the column, or "
                    "save smaller row groups"
                )
        return [name for name in texts.values() if not is_numeric(self._schema.field(name).type)]

    def _longest_cell(self, cells: pa.DictionaryArray, name: str) -> int:
        longest: int = pc.max(pc.binary_length(cells.dictionary)).as_py() or 0
        if longest > MAX_LINE_LENGTH:
            raise FraudstreamError(
                f"{self.name}, column {name}: a cell of {longest:,} bytes is over the limit of "
                f"{MAX_LINE_LENGTH:,}; --drop the column"
            )
        return longest

    def _refuse_large_footer(self, file: IO[bytes]) -> None:
        """The footer describes every column of every row group, and is parsed whole."""
        file.seek(-8, os.SEEK_END)
        size, magic = int.from_bytes(file.read(4), "little"), file.read(4)
        if magic == b"PAR1" and size > MAX_FOOTER_BYTES:
            raise FraudstreamError(
                f"{self.name} has a footer of {size:,} bytes, over the limit of "
                f"{MAX_FOOTER_BYTES >> 20} MiB: save it with fewer columns or row groups"
            )

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise FraudstreamError(
                f"{self.name} is a Parquet file that is cut short or damaged ({error}): "
                "download or copy it again"
            ) from error
