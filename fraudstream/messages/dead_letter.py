"""The dead letter: a refused message's own key and bytes, with headers that say why."""

from typing import Annotated, Literal

import msgspec

from fraudstream.batch.faults import Cause, Fault
from fraudstream.messages.record import MAX_MESSAGE_BYTES, Outgoing, Record

FRAMING = 256
"""Bytes, at most, that Kafka and the `truncated-from` header add to a dead letter."""

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class DeadLetterHeaders(msgspec.Struct, rename="kebab", frozen=True):
    """A letter's headers."""

    format_version: Literal[1]
    cause: Cause
    reason: str
    source_topic: Annotated[str, msgspec.Meta(pattern=r"^[a-zA-Z0-9._-]{1,249}\Z")]
    source_partition: Count
    source_offset: Count
    truncated_from: Count | None = None
    group: str | None = None
    """The group that refused the message. Letters of version 0.1.0 do not name it."""

    @property
    def source(self) -> str:
        return (
            f"topic {self.source_topic}, partition {self.source_partition}, "
            f"offset {self.source_offset}"
        )


def dead_letter(
    topic: str, record: Record, fault: Fault, limit: int, group: str | None = None
) -> Outgoing:
    """Build a dead letter. One that would exceed `limit` bytes is truncated, and marked so."""
    key, value = record.key, record.value or b""
    headers = DeadLetterHeaders(
        1, *fault, record.topic, record.partition, record.offset, group=group
    )
    taken = FRAMING + sum(len(name) + len(text) for name, text in _encode(headers))
    room = max(0, min(limit, MAX_MESSAGE_BYTES) - taken)
    if len(key or b"") + len(value) > room:
        headers = msgspec.structs.replace(headers, truncated_from=len(value))
        key = key and key[: max(room // 2, room - len(value))]
        value = value[: room - len(key or b"")]
    return Outgoing(topic, key, value, _encode(headers))


def read_headers(letter: Record) -> DeadLetterHeaders | None:
    """Returns `None` for a message that is not a dead letter of this format."""
    fields = {name: (text or b"").decode(errors="replace") for name, text in letter.headers}
    try:
        return msgspec.convert(fields, DeadLetterHeaders, strict=False)
    except msgspec.ValidationError:
        return None


def _encode(headers: DeadLetterHeaders) -> list[tuple[str, bytes]]:
    fields = msgspec.to_builtins(headers)
    return [(name, str(field).encode()) for name, field in fields.items() if field is not None]
