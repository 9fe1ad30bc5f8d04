"""Builds the alerts of a batch that came from messages."""

import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from fraudstream.batch.batch import Batch
from fraudstream.batch.card_numbers import id_to_hash, id_to_show, mask_id
from fraudstream.batch.numbers import parse_number
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.batch.times import EPOCH
from fraudstream.messages.alert import Alert, FiredRule, ModelIdentity, Origin, alert_id
from fraudstream.messages.record import Record
from fraudstream.pipeline.display import shown_number, shown_text
from fraudstream.pipeline.pipeline import BatchResult, Pipeline

LAST_MILLISECOND = 253_402_300_799_999
"""The end of the year 9999. A producer may send any timestamp."""


def build_alerts(
    pipeline: Pipeline, result: BatchResult, record_at: Callable[[int], Record], now: datetime
) -> list[Alert]:
    """`record_at` gives the message at one of the batch's positions."""
    if not result.alerts.any():
        return []
    card, result = pipeline.model.card, result[np.flatnonzero(result.alerts)]
    model, batch = ModelIdentity(name=card.name, version=card.version), result.batch
    names, alerts = card.features.names, []
    for record, full_id, content, explanation, score, threshold, decision in zip(
        map(record_at, batch.positions.tolist()),
        batch.ids,
        _role_fields(batch),
        pipeline.explain(result),
        result.scores.tolist(),
        result.decisions.thresholds.tolist(),
        _decision_fields(pipeline, result),
        strict=True,
    ):
        own_id = full_id[:TEXT_LIMIT]
        # History features are left out of the id, because sending a transaction again changes them.
        columns = explanation.values
        if card.history is not None:
            columns = {name: columns[name] for name in names}
        identity = alert_id(record, id_to_hash(own_id), content | {"columns": columns})
        place = f"{record.topic}:{record.partition}:{record.offset}"
        timestamp_ms = min(max(record.timestamp_ms, 0), LAST_MILLISECOND)
        alerts.append(
            Alert(
                alert_id=identity,
                transaction_id=id_to_show(own_id, identity) if own_id else place,
                **content,
                score=score,
                threshold=threshold,
                model=model,
                reasons=explanation.reasons,
                transaction=explanation.values,
                source=Origin(topic=record.topic, partition=record.partition, offset=record.offset),
                produced_at=EPOCH + timedelta(milliseconds=timestamp_ms),
                scored_at=now,
                **decision,
            )
        )
    return alerts


def _decision_fields(pipeline: Pipeline, result: BatchResult) -> list[dict[str, Any]]:
    """Each alert's action, and the rules that fired. They have no part in the alert's id."""
    rules, decided = pipeline.rules, result.decisions.rules
    if rules is None or decided is None:
        return [{}] * len(result.batch)
    explained = rules.explain(result.batch, result.scores, decided, result.windows)
    return [
        {
            "action": action,
            "rules": [FiredRule(name=r.name, action=r.action, values=v) for r, v in fired.items()],
            "rules_version": rules.version,
        }
        for action, fired in zip(decided.action_names, explained, strict=True)
    ]


def _role_fields(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each alert's run, time, entities and amount."""
    times, amounts, entities = batch.sent_times, batch.amounts, batch.entities
    for row, run in enumerate(batch.runs):
        yield {
            "run": mask_id(run[:TEXT_LIMIT]) or None,
            "time": None if times is None else _shown_time(times[row]),
            "entities": {name: shown_text(ids[row]) for name, ids in entities.items() if ids[row]},
            "amount": None if amounts is None else shown_number(float(amounts[row])),
        }


def _shown_time(cell: object) -> float | str | None:
    if isinstance(cell, datetime):
        return cell.isoformat()
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        return None
    number = cell if isinstance(cell, float) else parse_number(str(cell))
    if number is None:
        return shown_text(str(cell))
    return float(number) if math.isfinite(number) else None
