"""Why a message is refused. The cause and the detail become headers of its dead letter."""

from typing import Literal, NamedTuple

MESSAGE_LIMIT = 256 << 10
"""Bytes. This is far above any transaction, and low enough that its alert fits a default topic."""

Cause = Literal[
    "tombstone",
    "empty",
    "too-large",
    "not-utf8",
    "not-json",
    "too-deep",
    "not-an-object",
    "unknown-schema",
    "not-avro",
    "not-protobuf",
    "missing-field",
    "not-a-number",
    "not-a-boolean",
    "not-text",
    "not-a-time",
    "not-an-id",
    "out-of-range",
    "no-score",
]


class Fault(NamedTuple):
    """`detail` names fields but quotes no value, because one could be a card number."""

    cause: Cause
    detail: str
