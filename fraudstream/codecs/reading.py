"""Reads messages of any format, in any mix, into columns of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fraudstream.batch.batch import Indexes
from fraudstream.batch.envelope import reads_envelope, unwrapped
from fraudstream.batch.faults import MESSAGE_LIMIT, Fault
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.validation import Cells
from fraudstream.codecs.json import FlatJsonReader, read_object
from fraudstream.codecs.nested_json import NestedJsonReader
from fraudstream.codecs.parsed import FormatReader, Parsed, Wanted


@dataclass(frozen=True)
class MessageCells:
    """A batch of messages that have been parsed, but not validated. All go by their index."""

    wanted: Wanted
    parsed: Parsed
    records: dict[int, dict[str, Any]]
    """The messages that were read one by one."""
    faults: dict[int, Fault]
    """The messages that could not be read."""

    def cells(self, path: ColumnPath, rows: Indexes) -> Cells:
        records, find = self.records, self.wanted.find
        if not records:
            return self.parsed.cells(path, rows)
        indexes = rows.tolist()
        if all(map(records.__contains__, indexes)):
            return [find(records[at], path) for at in indexes]
        pairs = zip(indexes, self.parsed.cells(path, rows), strict=True)
        return [find(records[at], path) if at in records else cell for at, cell in pairs]


class MessageReader:
    """Reads a batch at once where it can, and the remaining messages one by one."""

    def __init__(self, wanted: Wanted, formats: Sequence[FormatReader], *, nested: bool) -> None:
        self.wanted, self._formats = wanted, formats
        self._json = NestedJsonReader(wanted) if nested else FlatJsonReader(wanted)
        self._unwraps = not reads_envelope(wanted.kinds)

    def read(self, values: Sequence[bytes | None]) -> MessageCells:
        for each in self._formats:
            each.start_batch()
        reader = self._format_of(values[0]) if values and values[0] else None
        parsed = (reader and reader.read_many(values, self.wanted)) or self._json.read(values)
        results = {index: self.read_one(values[index]) for index in parsed.refused}
        records = {at: record for at, record in results.items() if isinstance(record, dict)}
        faults = {at: fault for at, fault in results.items() if isinstance(fault, Fault)}
        return MessageCells(self.wanted, parsed, records, faults)

    def read_one(self, value: bytes | None) -> dict[str, Any] | Fault:
        if fault := unreadable(value):
            return fault
        assert value is not None
        reader = self._format_of(value)
        record = reader.read_one(value) if reader else read_object(value)
        if isinstance(record, Fault):
            return record
        if self._unwraps and (inner := unwrapped(record)) is not record:
            return inner
        if reader is None:
            self._json.learn(record)
        return record

    def _format_of(self, value: bytes) -> FormatReader | None:
        return next((each for each in self._formats if value.startswith(each.marker)), None)


def unreadable(value: bytes | None) -> Fault | None:
    """Why a message cannot be read in any format."""
    if value is None:
        return Fault("tombstone", "the message has no value (a tombstone)")
    if len(value) > MESSAGE_LIMIT:
        size = f"{len(value):,} bytes is over the limit of {MESSAGE_LIMIT:,}"
        return Fault("too-large", size)
    if not value.strip():
        return Fault("empty", "the message is empty")
    return None
