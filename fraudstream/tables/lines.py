"""Decodes a text file, and delivers it in whole lines of a limited length."""

import io
from collections.abc import Iterator
from typing import IO, Any, cast

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.tables.source import Source
from fraudstream.tables.unpacking import DAMAGED_PACKING

MAX_LINE_LENGTH = 1_000_000
MAX_EMPTY_LINES = 2_000_000
"""The most that may follow each other. A spreadsheet may pad a file with up to 1,048,576."""
ENCODING_SAMPLE_BYTES = 4 << 20


class Lines:
    """Every line that it returns ends in one line feed, whatever line ends the file has."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        self._bytes = io.BufferedReader(cast(Any, file), ENCODING_SAMPLE_BYTES)
        self._name = source.name
        self._put_back = ""
        self.ends_mid_line = False
        """Whether the file has turned out to lack its last line end."""
        self.number = 1
        """The number of the next line."""
        self._empty_lines = 0
        try:
            self._encoding = source.encoding or _encoding_of(self._bytes.peek())
            # Escaping lets an undecodable byte be reported with its line.
            self._text = io.TextIOWrapper(self._bytes, self._encoding, errors="surrogateescape")
        except DAMAGED_PACKING as error:
            raise self._damaged(error) from error
        except LookupError as error:
            raise UsageError(
                f"--encoding {source.encoding} is unknown: try utf-8, cp1252 or utf-16"
            ) from error

    def __iter__(self) -> Iterator[tuple[int, str]]:
        """Yield each line with its number, and without its line end."""
        while text := self.read():
            lines = text.split("\n")[:-1]
            yield from enumerate(lines, self.number - len(lines))

    def read(self) -> str:
        """Read about a megabyte of lines. At the end of the file, the result is empty."""
        text, self._put_back = self._put_back or self._read_on(), ""
        self.number += text.count("\n")
        return text

    def put_back(self, text: str) -> None:
        self._put_back = text + self._put_back
        self.number -= text.count("\n")

    def close(self) -> None:
        """The file itself stays open, because it may be standard input."""
        self._text.detach()
        self._bytes.detach()

    def _read_on(self) -> str:
        try:
            text = self._text.read(MAX_LINE_LENGTH).removeprefix("\ufeff")
            text += self._text.readline(MAX_LINE_LENGTH + 1)
            if not text.isascii():
                text.encode()
        except DAMAGED_PACKING as error:
            raise self._damaged(error) from error
        except UnicodeEncodeError as error:
            raise self._not_text(text[: error.start]) from error
        except UnicodeError as error:
            raise self._not_text("") from error
        if "\0" in text:
            raise self._not_text(text.partition("\0")[0])
        if text and not text.endswith("\n"):
            text += "\n"
            self.ends_mid_line = True
        last_line = text.rfind("\n", 0, -1) + 1
        if len(text) - last_line - 1 > MAX_LINE_LENGTH:
            raise FraudstreamError(
                f"{self._place(text[:last_line])}: longer than the limit of "
                f"{MAX_LINE_LENGTH:,} characters; check that this file is a table"
            )
        end = len(text.rstrip(' \t\n,;|"'))
        self._empty_lines = text.count("\n", end) + (-1 if end else self._empty_lines)
        if self._empty_lines > MAX_EMPTY_LINES:
            last_row = self.number + text.count("\n") - self._empty_lines - 1
            raise FraudstreamError(
                f"{self._name}, after line {last_row}: more empty lines than the limit of "
                f"{MAX_EMPTY_LINES:,}; remove them"
            )
        return text

    def _damaged(self, error: Exception) -> FraudstreamError:
        return FraudstreamError(
            f"{self._name} is cut short or damaged, at line {self.number} or later ({error}): "
            "download or copy it again"
        )

    def _not_text(self, before: str) -> FraudstreamError:
        return FraudstreamError(
            f"{self._place(before)}: not {self._encoding} text; save the file in UTF-8, or name "
            "its encoding, as in --encoding cp1252 or --encoding utf-16-le"
        )

    def _place(self, before: str) -> str:
        line = self.number + before.count("\n")
        return f"{self._name}, line {line}"


def _encoding_of(start: bytes) -> str | None:
    from bs4.dammit import UnicodeDammit

    if len(start) == ENCODING_SAMPLE_BYTES:
        # Cutting at a line end, after an even number of bytes, splits no character.
        start = start[: (start.rfind(b"\n") + 1) // 2 * 2]
    return UnicodeDammit(start, user_encodings=["utf-8", "windows-1252"]).original_encoding
