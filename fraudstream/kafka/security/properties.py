"""The syntax of a client properties file. No error of this package quotes a value."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import javaproperties

from fraudstream.errors import UsageError

SIZE_LIMIT = 4 << 20

LIBRDKAFKA_ONLY = re.compile(
    r"^\s*(sasl\.(username|password)|ssl\.(ca|certificate|key)\.location)\s*=", re.MULTILINE
)
JAVA_ONLY = re.compile(r"^\s*(sasl\.jaas\.config|ssl\.truststore\.)|-----BEGIN", re.MULTILINE)


class Property(NamedTuple):
    name: str
    value: str
    file: Path
    line: int

    def __repr__(self) -> str:
        return f"{self.file}, line {self.line}"

    def wrong(self, fault: str) -> UsageError:
        return UsageError(f"{self!r}: {self.name} {fault}")


def read_properties(file: Path) -> Iterator[Property]:
    try:
        text = read_small(file, "--kafka-config").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text: give a properties file, saved so") from None
    if LIBRDKAFKA_ONLY.search(text) and not JAVA_ONLY.search(text):
        text = text.replace("\\", "\\\\")  # To librdkafka, a backslash is no escape.
    line = 1
    try:
        for entry in javaproperties.parse(text):
            if isinstance(entry, javaproperties.KeyValue):
                yield Property(entry.key, entry.value.strip(), file, line)
            line += len(re.findall(r"\r\n?|\n", entry.source))
    except javaproperties.InvalidUEscapeError:
        raise UsageError(f"{file}, line {line}: a bad \\u escape; double the backslash") from None


def read_small(file: Path, named_by: str) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(SIZE_LIMIT + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UsageError(f"{named_by} names a file that cannot be read ({cause})") from None
    if len(content) > SIZE_LIMIT:
        raise UsageError(f"{named_by} names a file of over {SIZE_LIMIT >> 20} MiB: check the path")
    return content
