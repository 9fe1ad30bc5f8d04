"""Turns an alert into the event that adds it to a case."""

import math

import msgspec

from fraudstream.batch.card_numbers import id_holds_card, mask_id
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.messages.alert import Alert, Value
from fraudstream.messages.case import AlertAdded, AlertDetails
from fraudstream.messages.record import Record
from fraudstream.messages.run import is_from_replay
from fraudstream.messages.statistics import shown_run
from fraudstream.pipeline.display import shown_number
from fraudstream_dashboard.state.alerts import display_text
from fraudstream_dashboard.state.quality import event_seconds

MOST_ITEMS = 20
"""Longer lists are cut, so that an event always fits into a Kafka message."""
MASK = "****"


def alert_event(alert: Alert, record: Record, alerts_topic: str) -> AlertAdded:
    """Card numbers are masked again, because anyone with the permission can write an alert."""
    id, run = mask_id(alert.transaction_id[:TEXT_LIMIT]), shown_run(alert.run)
    recent = [each for each in alert.recent_transactions[-MOST_ITEMS:] if math.isfinite(each.time)]
    entities = list(alert.entities.items())[:MOST_ITEMS]
    details = AlertDetails(
        entities={display_text(name): display_text(value) for name, value in entities},
        model=display_text(f"{alert.model.name} {alert.model.version}"),
        reasons=[(display_text(r.input), _shown(r.value)) for r in alert.reasons[:MOST_ITEMS]],
        rules=[
            (display_text(rule.name), rule.action, _shown_values(rule.values))
            for rule in alert.rules[:MOST_ITEMS]
        ],
        earlier=[(_usable(each.id, run), each.time, _amount(each.amount)) for each in recent[:-1]],
    )
    token = alert.entity_tokens.get(entities[0][0]) if entities else None
    time = recent[-1].time if recent else event_seconds(alert.time)
    event = AlertAdded(
        at=alert.scored_at.timestamp(),
        alert_id=alert.alert_id[:TEXT_LIMIT],
        origin=(alerts_topic, record.partition, record.offset),
        token=token and token[:TEXT_LIMIT],
        title=" ".join(next(iter(details.entities.items()))) if token else f"Transaction {id}",
        transaction_id=id,
        run=run or None,
        from_replay=bool(run) and is_from_replay(run, None, record.headers),
        time=time if time is not None and math.isfinite(time) else None,
        score=min(alert.score, 1.0) if alert.score > 0 else 0.0,
        amount=_amount(alert.amount),
        action=alert.action,
        no_outcome=None,
        details=msgspec.Raw(msgspec.json.encode(details)),
    )
    if id == "{topic}:{partition}:{offset}".format_map(vars(alert.source))[:TEXT_LIMIT]:
        event.no_outcome = "no-id"
    elif MASK in id or MASK in run:
        event.no_outcome = "masked-id"
    elif TEXT_LIMIT in (len(id), len(run)):
        event.no_outcome = "long-id"
    return event


def _usable(id: str | None, run: str) -> str | None:
    """The id, if an outcome can name the transaction by it."""
    return id if id and len(id) < TEXT_LIMIT and not (id_holds_card(id) or MASK in run) else None


def _amount(amount: float | None) -> float | None:
    return shown_number(amount) if amount is not None and math.isfinite(amount) else None


def _shown(value: Value) -> Value:
    if isinstance(value, float):
        return _amount(value)
    return display_text(value) if isinstance(value, str) else value


def _shown_values(values: dict[str, Value]) -> dict[str, Value]:
    return {display_text(name): _shown(value) for name, value in list(values.items())[:MOST_ITEMS]}
