"""Opens a source in the format that its content shows, whatever its name is."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from fraudstream.errors import FraudstreamError
from fraudstream.tables.blocks import Format
from fraudstream.tables.folder import Folder, files_of
from fraudstream.tables.lines import Lines
from fraudstream.tables.source import Source
from fraudstream.tables.unpacking import unpack

JSON_START = re.compile(r'(?:\s*(?:#|//|```).*\n)*+\s*(\{\s*["}]|\[\s*[{\[])')
ARFF_START = re.compile(r"(?:\s*%.*\n)*+\s*@relation\s", re.IGNORECASE)


@contextmanager
def open_format(source: Source) -> Iterator[Format]:
    if source.frame is not None:
        yield source.frame
        return
    if source.is_pipe or not source.path.is_dir():
        with _open_file(source) as file:
            yield file
        return
    first, *others = files_of(source.path)
    with _open_file(replace(source, path=first)) as file:
        yield Folder(file, others, lambda path: _open_file(replace(source, path=path)))


@contextmanager
def _open_file(source: Source) -> Iterator[Format]:
    """Each format is imported only when it is needed, so that commands start quickly."""
    with ExitStack() as stack:
        unpacked, name = stack.enter_context(unpack(source)), source.name
        if unpacked.content == "parquet":
            from fraudstream.tables.parquet import Parquet

            yield Parquet(unpacked.file, name)
            return
        if unpacked.content == "workbook":
            from fraudstream.tables.workbook import Workbook

            yield Workbook(unpacked.file, name, source.sheet)
            return
        lines = stack.enter_context(closing(Lines(unpacked.file, source)))
        lines.put_back(start := lines.read())
        if not start.strip():
            raise FraudstreamError(f"{name} is empty: it needs a header and at least one row")
        if JSON_START.match(start):
            from fraudstream.tables.json_lines import JsonLines

            unwraps = not (source.mapping and source.mapping.reads_envelope)
            yield JsonLines(lines, name, unpacked.fraction_read, unwraps=unwraps)
        elif ARFF_START.match(start):
            from fraudstream.tables.arff import Arff

            yield Arff(lines, name, unpacked.fraction_read)
        else:
            from fraudstream.tables.delimited import Delimited

            yield Delimited(lines, name, unpacked.fraction_read)
