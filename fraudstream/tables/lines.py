"""The text of a CSV file, in whole lines of bounded length."""

import io
from typing import IO

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.tables.source import Source
from fraudstream.tables.unpacking import DAMAGED_PACKING

MAX_LINE_LENGTH = 1_000_000


class Lines:
    """Every line that it returns ends in one line feed, whatever the file has."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        try:
            # Escaping lets an undecodable byte be reported with its line.
            self._text = io.TextIOWrapper(file, source.encoding, errors="surrogateescape")
        except LookupError as error:
            raise UsageError(
                f"--encoding {source.encoding} is unknown: try utf-8, cp1252 or utf-16"
            ) from error
        self._source = source
        self._put_back = ""
        self.ends_mid_line = False
        """Whether the file has turned out to lack its last line end."""
        self.number = 1
        """Of the next line."""

    def read(self) -> str:
        """About a megabyte of lines; nothing at the end of the file."""
        text, self._put_back = self._put_back or self._read_on(), ""
        self.number += text.count("\n")
        return text

    def put_back(self, text: str) -> None:
        self._put_back = text + self._put_back
        self.number -= text.count("\n")

    def release(self) -> None:
        """Leave the file open, for its owner to close."""
        self._text.detach()

    def _read_on(self) -> str:
        try:
            text = self._text.read(MAX_LINE_LENGTH)
            text += self._text.readline(MAX_LINE_LENGTH + 1)
            if not text.isascii():
                text.encode()
        except DAMAGED_PACKING as error:
            raise FraudstreamError(
                f"{self._source.name} is cut short or damaged, at line {self.number} or later "
                f"({error}): download or copy it again"
            ) from error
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
                f"{MAX_LINE_LENGTH:,} characters; check that this is a CSV file"
            )
        return text

    def _not_text(self, before: str) -> FraudstreamError:
        return FraudstreamError(
            f"{self._place(before)}: not {self._source.encoding.removesuffix('-sig')} text; save "
            "it as CSV in UTF-8, or name its encoding (--encoding cp1252, --encoding utf-16)"
        )

    def _place(self, before: str) -> str:
        line = self.number + before.count("\n")
        return f"{self._source.name}, line {line}"
