"""Builds the alert for a message whose score reached the threshold."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from fraudstream.alert import Alert, ModelIdentity, Origin, Reason, Value, alert_id
from fraudstream.card import Card
from fraudstream.card_numbers import id_to_hash, id_to_show, mask_id
from fraudstream.features.inputs import TEXT_LIMIT, shown_number, shown_text
from fraudstream.features.times import EPOCH
from fraudstream.kafka.interface import Record
from fraudstream.wire.records import as_text, read_fields

LAST_MILLISECOND = 253_402_300_799_999  # Of the year 9999; a producer may send any timestamp.

read_number = msgspec.json.Decoder(float).decode


def build_alert(
    card: Card,
    record: Record,
    as_json: bytes,
    *,
    transaction: dict[str, Value],
    score: float,
    threshold: float,
    reasons: list[Reason],
    now: datetime,
) -> Alert:
    """Only the inputs are known to be sound: no other field can cost the alert."""
    fields = read_fields(as_json)
    roles = card.roles
    time = fields.get(roles.time or "")
    seconds, amount = as_number(time), as_number(fields.get(roles.amount or ""))
    entities = {name: _masked(fields.get(name)) for name in roles.entities}
    own_id, run = _short(fields.get("id")), _short(fields.get("run"))
    content: dict[str, Any] = {
        "run": run and mask_id(run),
        "time": _masked(time) if seconds is None else seconds,
        "entities": {name: text for name, text in entities.items() if text is not None},
        "amount": None if amount is None else shown_number(amount),
    }
    # History features are left out of the id, because sending a transaction again changes them.
    columns = {name: transaction[name] for name in card.features.names}
    identity = alert_id(record, own_id and id_to_hash(own_id), content | {"columns": columns})
    place = f"{record.topic}:{record.partition}:{record.offset}"
    return Alert(
        alert_id=identity,
        transaction_id=id_to_show(own_id, identity) if own_id else place,
        **content,
        score=score,
        threshold=threshold,
        model=ModelIdentity(name=card.name, version=card.version),
        reasons=reasons,
        transaction=transaction,
        source=Origin(topic=record.topic, partition=record.partition, offset=record.offset),
        produced_at=EPOCH
        + timedelta(milliseconds=min(max(record.timestamp_ms, 0), LAST_MILLISECOND)),
        scored_at=now,
    )


def as_number(field: msgspec.Raw | None) -> float | None:
    try:
        return None if field is None else read_number(field)
    except msgspec.DecodeError:
        return None


def _short(field: msgspec.Raw | None) -> str | None:
    text = as_text(field)
    return text and text[:TEXT_LIMIT]


def _masked(field: msgspec.Raw | None) -> str | None:
    text = as_text(field)
    return text and shown_text(text)
