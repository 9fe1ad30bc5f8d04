"""The outcome: what a transaction turned out to be. Replay publishes them, and so may anyone."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from fraudstream.batch.card_numbers import mask_cards


class Outcome(msgspec.Struct, kw_only=True, gc=False):
    """Times are on the transactions' own clock: seconds, or RFC 3339 text."""

    format_version: Literal[1] = 1
    run: str | None = None
    id: str | int
    time: float | datetime | None = None
    amount: float | None = None
    entities: dict[str, str | int | None] = {}
    label: Literal[0, 1] | bool
    known_at: float | datetime | None = None


encode_outcome = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Outcome).decode


def read_outcome(value: bytes | None) -> Outcome | str:
    """The outcome, or why the message is none.

    >>> read_outcome(b'{"id": "7", "label": 1}').label, read_outcome(b'{"id": "7"}')
    (1, 'Object missing required field `label`')
    """
    try:
        return _decode(value or b"")
    except (ValueError, RecursionError) as error:
        return mask_cards(str(error))


def seconds(moment: float | datetime) -> float:
    """Text without a zone is in UTC, as it is in a file."""
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moment
