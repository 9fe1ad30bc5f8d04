"""Any message of a topic, as it is read and as it is written."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_MESSAGE_BYTES = 100_000_000
"""Just under the largest request that a broker accepts by default."""

Headers = Sequence[tuple[str, bytes | None]]


class Record(NamedTuple):
    """A message as it was read."""

    topic: str
    partition: int
    offset: int
    timestamp_ms: int
    key: bytes | None
    value: bytes | None
    headers: Headers = ()

    @property
    def place(self) -> str:
        return f"topic {self.topic}, partition {self.partition}, offset {self.offset}"


class Outgoing(NamedTuple):
    """A message to write."""

    topic: str
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]] = ()
    partition: int | None = None
    """`None` leaves it to the key."""
