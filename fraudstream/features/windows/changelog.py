"""Blocks of events as records of a compacted topic.

In format 2, a key is the version, the run's hash, and the partition and offset of the block's first
message. A value is the version, the length of a JSON header that names the slots, that header, and
then the columns: times, ids, keys and values, each as little-endian numbers of 8 bytes.
"""

import struct
from collections.abc import Iterable

import msgspec
import numpy as np

from fraudstream.errors import FraudstreamError
from fraudstream.features.windows.events import Events

VERSION = 2
KEY = struct.Struct(">BQiq")
PREFIX = struct.Struct("<BI")

V1_KEY = struct.Struct(">BQq")
V1_EVENT = np.dtype([("card", "<u8"), ("time", "<f8"), ("amount", "<i8")])
V1_HEAD = -1
"""In format 1, the number of the record that holds a clock, and then the latest events."""
V1_CLOCK_BYTES = 56


class _BlockHeader(msgspec.Struct, array_like=True):
    rows: int
    keys: list[str]
    values: list[str]


def key(run: int, partition: int, offset: int) -> bytes:
    return KEY.pack(VERSION, run, partition, offset)


def read_key(key: bytes) -> tuple[int, int, int]:
    """The run's hash, the partition and the offset."""
    if len(key) != KEY.size or key[0] != VERSION:
        raise _unreadable("a record has an unknown format")
    return KEY.unpack(key)[1:]


def is_released(key: bytes) -> bool:
    """Whether the record has format 1."""
    return len(key) == V1_KEY.size and key[0] == 1


def encode(events: Events) -> bytes:
    header = msgspec.json.encode(_BlockHeader(len(events), list(events.keys), list(events.values)))
    columns = [
        np.asarray(events.times, "<f8"),
        *(np.asarray(column, "<u8") for column in (events.ids, *events.keys.values())),
        *(np.asarray(column, "<f8") for column in events.values.values()),
    ]
    return b"".join([PREFIX.pack(VERSION, len(header)), header, *(c.tobytes() for c in columns)])


def decode(value: bytes) -> Events:
    if value[:1] != bytes([VERSION]):
        raise _unreadable("a record has an unknown format")
    try:
        start = PREFIX.size + PREFIX.unpack_from(value)[1]
        header = msgspec.json.decode(value[PREFIX.size : start], type=_BlockHeader)
        first_value = 2 + len(header.keys)
        cells = np.frombuffer(value[start:], "<u8")
        cells = cells.reshape(first_value + len(header.values), header.rows)
    except (struct.error, ValueError, msgspec.DecodeError) as error:
        raise _unreadable("a record is damaged") from error
    keys = dict(zip(header.keys, cells[2:first_value], strict=True))
    values = dict(zip(header.values, cells[first_value:].view("<f8"), strict=True))
    return Events(cells[0].view("<f8"), cells[1], keys, values)


def decode_released(
    records: Iterable[tuple[bytes, bytes | None]], card: str, amount: str | None
) -> dict[int, Events]:
    """The events of each run in a partition's records of format 1. Format 2 is passed over.

    They have no ids. The slot `card` gets the cards, and `amount` the amounts in thousandths.
    """
    runs: dict[int, dict[int, bytes]] = {}
    for record_key, value in dict(records).items():
        if not is_released(record_key):
            read_key(record_key)  # This refuses the formats that we do not know.
        elif value:
            _, run, number = V1_KEY.unpack(record_key)
            runs.setdefault(run, {})[number] = value
    found = {}
    for run, chunks in runs.items():
        head = chunks.pop(V1_HEAD, b"")
        parts = [*(chunks[number] for number in sorted(chunks)), head[V1_CLOCK_BYTES:]]
        if len(head) < V1_CLOCK_BYTES or any(len(part) % V1_EVENT.itemsize for part in parts):
            raise _unreadable("a record is missing or cut short")
        rows = np.frombuffer(b"".join(parts), V1_EVENT)
        values = {} if amount is None else {amount: rows["amount"].astype(np.float64)}
        ids = np.zeros(len(rows), np.uint64)
        found[run] = Events(rows["time"], ids, {card: rows["card"]}, values)
    return found


def _unreadable(cause: str) -> FraudstreamError:
    return FraudstreamError(
        f"the stored history cannot be read, because {cause}: "
        "use the version of fraudstream that wrote it, or score under a new --group"
    )
