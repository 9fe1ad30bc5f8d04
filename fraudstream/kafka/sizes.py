"""How large a message is to the broker, and how large the clients let one be."""

DEFAULT_TOPIC_LIMIT = 1_048_588
"""Kafka's own `max.message.bytes`."""

CAUTIOUS_TOPIC_LIMIT = 64 << 10
"""The limit that is assumed if the user may not read a topic's settings."""

POLL_BYTES = 16 << 20
"""A poll takes no more messages once their values, decompressed, are this large together."""

POLL_STEP = 64
"""How many messages a poll takes before it checks their size again."""


def stored_size(key: bytes | None, value: bytes | None) -> int:
    """What a message without headers, alone in its batch, counts against `max.message.bytes`.

    >>> stored_size(None, b""), stored_size(b"k", bytes(1000))
    (68, 1071)
    """
    record = 4 + _with_length(len(key or b"")) + _with_length(len(value or b""))
    return 61 + _with_length(record)


def batch_size(topic_limit: int) -> int:
    """A topic's limit applies to whole batches, whose size the clients only estimate."""
    return min(256 << 10, topic_limit // 2 + 1)


def _with_length(size: int) -> int:
    return size + size.bit_length() // 7 + 1
