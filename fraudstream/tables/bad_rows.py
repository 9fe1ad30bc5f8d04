"""Saves the rows that were skipped."""

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from fraudstream.batch.arrays import from_texts
from fraudstream.files import whole_file
from fraudstream.tables.source import BadRow
from fraudstream.tables.writing import csv_lines

ROWS_PER_WRITE = 256


class BadRowFile:
    """A CSV of `line,problem,row` that appears on `close`, and only if a row was added.

    A row is saved only once, even if its file is read several times.
    """

    def __init__(self, path: Path) -> None:
        self.count = 0
        self._path = path
        self._stack = ExitStack()
        self._file: BinaryIO | None = None
        self._waiting = [("line", "problem", "row")]
        self._saved_lines: dict[str, bytearray] = {}  # By file, with one bit for each line.

    def add(self, row: BadRow) -> None:
        byte, bit = divmod(row.line, 8)
        saved = self._saved_lines.setdefault(row.file, bytearray())
        saved.extend(bytes(max(0, byte + 1 - len(saved))))
        if saved[byte] >> bit & 1:
            return
        saved[byte] |= 1 << bit
        self.count += 1
        if len(self._waiting) >= ROWS_PER_WRITE:
            self._write()
        problem = f"{row.file}: {row.problem}" if row.file else row.problem
        self._waiting.append((str(row.line), problem, row.text))

    def close(self) -> None:
        with self._stack:
            if self.count:
                self._write()

    def _write(self) -> None:
        self._file = self._file or self._stack.enter_context(whole_file(self._path))
        columns = zip(*self._waiting, strict=True)
        self._file.write(csv_lines([from_texts(column) for column in columns]))
        self._waiting.clear()
