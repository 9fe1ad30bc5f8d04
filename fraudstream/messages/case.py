"""The events on the cases topic. A case is what they add up to, in the order of the topic."""

import uuid
from typing import Literal

import msgspec

from fraudstream.messages.alert import Value

NOTE_LIMIT = 2000
"""The most characters in a note."""


class AlertDetails(msgspec.Struct, kw_only=True):
    """The part of an alert that is needed only when its case is opened."""

    entities: dict[str, str]
    model: str
    reasons: list[tuple[str, Value]]
    rules: list[tuple[str, str, dict[str, Value]]]
    """Each rule's name, its action and the values that it read."""
    earlier: list[tuple[str | None, float, float | None]]
    """The id, the time and the amount of the card's earlier transactions."""


class Event(msgspec.Struct, kw_only=True, tag_field="type", gc=False):
    format_version: Literal[1] = 1
    event_id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    """Also the Kafka key. No two events share it, so compaction removes none."""
    at: float
    """When it happened, in seconds since 1970."""


class AlertAdded(Event, tag="alert", kw_only=True):
    """A copy of an alert, so that its case outlasts the retention of the alerts topic."""

    alert_id: str
    origin: tuple[str, int, int]
    """The name and id of the alerts topic, the partition and the offset."""
    token: str | None
    """The token of the first entity."""
    title: str
    transaction_id: str
    run: str | None
    from_replay: bool
    time: float | None
    """In seconds on the transactions' clock."""
    score: float
    amount: float | None
    action: Literal["block", "review"]
    no_outcome: Literal["no-id", "masked-id", "long-id"] | None
    """Why no outcome can name this transaction."""
    details: msgspec.Raw
    """`AlertDetails`. They stay encoded, which takes much less memory."""


class Action(Event, kw_only=True):
    """What an analyst did."""

    case: str
    analyst: str
    revision: int
    """The revision of the case that the analyst saw."""


class Take(Action, tag="take"):
    pass


class Release(Action, tag="release"):
    pass


class Close(Action, tag="close"):
    pass


class Note(Action, tag="note", kw_only=True):
    text: str


class Verdict(Action, tag="verdict", kw_only=True):
    transactions: list[str]
    label: Literal[0, 1]
    known_at: float | None
    """In seconds on the transactions' clock."""


class Published(Event, tag="published", kw_only=True):
    """The outcomes of a verdict are on the outcomes topic."""

    case: str
    verdict: str
    """The `event_id` of the verdict."""
    transactions: list[str]


CaseEvent = AlertAdded | Take | Release | Close | Note | Verdict | Published

encode_event = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(CaseEvent).decode


class _Version(msgspec.Struct):
    format_version: int
    event_id: str


def read_event(value: bytes | None) -> CaseEvent | None:
    try:
        event: CaseEvent = _decode(value or b"")
    except (ValueError, RecursionError):
        return None
    return event


def is_newer_event(value: bytes | None) -> bool:
    """Every future format keeps `format_version` and `event_id`."""
    try:
        return msgspec.json.decode(value or b"", type=_Version).format_version > 1
    except (ValueError, RecursionError):
        return False
