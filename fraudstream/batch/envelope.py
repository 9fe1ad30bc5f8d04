"""Kafka Connect's JSON converter wraps each record in an envelope, together with its schema."""

from collections.abc import Iterable
from typing import Any

from fraudstream.batch.paths import ColumnPath

ENVELOPE_KEYS = frozenset(["schema", "payload"])


def unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """The record inside an envelope. Any other record is returned as it is."""
    is_envelope = record.keys() == ENVELOPE_KEYS and isinstance(record["payload"], dict)
    return record["payload"] if is_envelope else record


def reads_envelope(paths: Iterable[ColumnPath]) -> bool:
    """Whether a mapping with these paths reads the envelope itself, so that it must be kept."""
    return any(path[:1] == ("payload",) for path in paths)
