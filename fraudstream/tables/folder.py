"""Reads the files of a folder, one after another, as one table."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice
from pathlib import Path

from fraudstream.batch.names import fold
from fraudstream.errors import FraudstreamError
from fraudstream.tables.blocks import Block, Format
from fraudstream.tables.cells import Kind
from fraudstream.tables.header import Header, listed

MAX_FILES = 10_000
NOT_DATA = re.compile(r"(^|/)([._]|~\$)|(^|/)(readme|licen[cs]e)[^/]*$|\.(md|bad-rows\.csv)$", re.I)
"""Hidden files, the markers of Spark and Excel, documentation, and the rows that we skipped."""


def files_of(folder: Path) -> list[Path]:
    """The data files at any depth, in the order of their names. `part-9` is before `part-10`."""
    data = (p for p in folder.rglob("*") if not NOT_DATA.search(p.relative_to(folder).as_posix()))
    files = list(islice((p for p in data if p.is_file() and p.stat().st_size), MAX_FILES + 1))
    if not files:
        raise FraudstreamError(f"the folder {folder} has no data files: check its name")
    if len(files) > MAX_FILES:
        raise FraudstreamError(
            f"the folder {folder} has more files than the limit of {MAX_FILES:,}: join them first"
        )
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


class Folder:
    """The first file gives the columns. The others may have another format or column order."""

    def __init__(
        self,
        first: Format,
        others: list[Path],
        open_file: Callable[[Path], AbstractContextManager[Format]],
    ) -> None:
        self.name, self.header = first.name, first.header
        self.decimal, self.unit = first.decimal, first.unit
        self.kind_of, self.sample = first.kind_of, first.sample
        self._first, self._others, self._open_file = first, others, open_file
        self._fraction = 0.0

    def fraction_read(self) -> float:
        return self._fraction

    def blocks(self, kinds: Mapping[int, Kind]) -> Iterator[Block]:
        for files_read, (file, positions) in enumerate(self._files(list(kinds))):
            for block in file.blocks(dict(zip(positions, kinds.values(), strict=True))):
                done = files_read + (file.fraction_read() or 0)
                self._fraction = done / (len(self._others) + 1)
                cells = {at: block.cells[own] for at, own in zip(kinds, positions, strict=True)}
                yield replace(block, cells=cells, file=file)

    def _files(self, wanted: list[int]) -> Iterator[tuple[Format, list[int]]]:
        """Each open file, with the positions that the wanted columns have in it."""
        yield self._first, wanted
        first = Header(self.header, self.name)
        for path in self._others:
            with self._open_file(path) as file:
                own = Header(file.header, file.name)
                different = [n for n in first.names + own.names if first.has(n) != own.has(n)]
                if different := list(filter(fold, different)):
                    raise FraudstreamError(
                        f"{file.name} and {self.name} differ in the columns {listed(different)}: "
                        "give the files the same columns, or move one out of the folder"
                    )
                yield file, [own.find(first.names[at], "as in the first file") for at in wanted]
