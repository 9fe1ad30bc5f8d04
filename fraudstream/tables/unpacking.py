"""Opens a file and decompresses it. Its first bytes show how, and its name does not matter."""

import gzip
import io
import lzma
import os
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Literal, cast

from fraudstream.errors import FraudstreamError
from fraudstream.tables.source import STANDARD_STREAM, Source

DAMAGED_PACKING = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

MAX_WORKBOOK_BYTES = 512 << 20
"""The most that a workbook may take once it is decompressed."""
ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin"}
TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".jsonl", ".ndjson", ".arff")
OTHER_FORMATS = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the data: fetch it with git lfs pull",
    (b"<!doctype html", b"<html"): "an HTML page, not the data: download the raw file",
    (b"<?xml",): "XML, not a table: export it as CSV or Parquet",
    (b"%pdf-",): "a PDF document, not a table: export the data as CSV or Parquet",
    (b"bzh9", b"\xfd7zxz", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"rar!"): (
        "packed with something other than gzip or zip: unpack it first"
    ),
}

Content = Literal["text", "parquet", "workbook"]


@dataclass(frozen=True)
class Unpacked:
    file: IO[bytes]
    content: Content
    fraction_read: Callable[[], float | None]


@contextmanager
def unpack(source: Source) -> Iterator[Unpacked]:
    with ExitStack() as stack:
        file = stored = _open(source, stack)
        try:
            if _start(file).startswith(ZIP):
                stored = _seekable(file, stack)
                file = _open_member(stored, source.name, stack)
            if _start(file).startswith(b"\x1f\x8b"):
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file, mode="rb")))
            start = _start(file)
            is_parquet = start.startswith(b"PAR1\x15")
            is_workbook = start.startswith((ZIP, OLD_WORKBOOK))
            if file is not stored and start.startswith(ZIP):
                raise FraudstreamError(f"{source.name} is compressed twice: unpack it first")
            if is_parquet or is_workbook:
                file = _seekable(file, stack) if file is stored else _spool(file, stack)
        except (*DAMAGED_PACKING, OSError, ValueError, NotImplementedError) as error:
            raise FraudstreamError(
                f"{source.name} is cut short or damaged ({error}): download or copy it again"
            ) from error
        _refuse_other_formats(start, source.name)
        size = os.fstat(stored.fileno()).st_size if stored.seekable() else 0
        content: Content = "parquet" if is_parquet else "workbook" if is_workbook else "text"
        yield Unpacked(file, content, lambda: stored.tell() / size if size else None)


def _open(source: Source, stack: ExitStack) -> IO[bytes]:
    if source.path == STANDARD_STREAM:
        if sys.stdin.isatty():
            raise FraudstreamError("standard input is a terminal: pipe a file in, or name one")
        return sys.stdin.buffer
    try:
        return stack.enter_context(source.path.open("rb"))
    except OSError as error:
        raise FraudstreamError(
            f"cannot read {source.name}: {error.strerror}; check the file's name"
        ) from error


def _start(file: IO[bytes]) -> bytes:
    return cast(io.BufferedReader, file).peek(512)[:512]


def _seekable(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Zip and Parquet keep their index at the end, so a pipe is first copied to disk."""
    return file if file.seekable() else _spool(file, stack)


def _spool(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _open_member(file: IO[bytes], name: str, stack: ExitStack) -> IO[bytes]:
    """Open the one table in a zip archive. A workbook is also a zip archive, and stays whole."""
    archive = stack.enter_context(zipfile.ZipFile(file))
    if WORKBOOK_PARTS.intersection(archive.namelist()):
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise FraudstreamError(
                f"{name} is a workbook above the limit of {MAX_WORKBOOK_BYTES >> 20} MiB when "
                "decompressed: save the sheet as CSV"
            )
        file.seek(0)
        return file
    members = [
        member
        for member in archive.namelist()
        if not member.endswith("/") and not PurePosixPath(member).name.startswith(".")
    ]
    tables = [m for m in members if m.lower().endswith(TABLE_SUFFIXES)]
    candidates = tables or members
    if len(candidates) != 1:
        raise FraudstreamError(
            f"{name} holds {len(candidates)} files ({', '.join(candidates[:5])}): "
            "unzip it, and name one file or their folder"
        )
    try:
        return stack.enter_context(archive.open(candidates[0]))
    except RuntimeError as error:
        raise FraudstreamError(
            f"{name} is encrypted or packed in an unusual way: unzip it first"
        ) from error


def _refuse_other_formats(start: bytes, name: str) -> None:
    if start[257:262] == b"ustar":
        raise FraudstreamError(f"{name} is a tar archive: unpack it first")
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    for signatures, what in OTHER_FORMATS.items():
        if start.startswith(signatures):
            raise FraudstreamError(f"{name} is {what}")
