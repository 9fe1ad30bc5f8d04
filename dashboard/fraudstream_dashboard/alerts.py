"""The newest alerts, for the list, its search and the detail view."""

import heapq
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

import msgspec

from fraudstream.batch.card_numbers import LEAST_AS_A_NUMBER, mask_cards, mask_id
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.messages.alert import Value
from fraudstream.messages.record import Record

MOST_ALERTS = 5000
MOST_BYTES = 32 << 20


class Model(msgspec.Struct):
    name: str
    version: str


class Reason(msgspec.Struct):
    input: str
    value: Value
    contribution: float


class Origin(msgspec.Struct):
    topic: str
    partition: int
    offset: int


class Received(msgspec.Struct):
    """An alert, as a struct: these decode quickly enough for a storm."""

    format_version: Literal[1]
    alert_id: str
    transaction_id: str
    run: str | None
    time: float | str | None
    entities: dict[str, str]
    score: float
    threshold: float
    amount: float | None
    model: Model
    reasons: list[Reason]
    transaction: dict[str, Value]
    source: Origin
    produced_at: datetime
    scored_at: datetime


class Listed(msgspec.Struct, order=True):
    """Ordered by age. `key` tells it from the same message's alert by another model."""

    stamp: int
    key: str
    words: str
    message: bytes


decode_alert = msgspec.json.Decoder(Received).decode


def read_alert(value: bytes | None) -> Received | None:
    try:
        return decode_alert(value or b"")
    except (ValueError, RecursionError):
        return None


def listed(record: Record, alert: Received) -> Listed:
    words = [alert.transaction_id, alert.run or "", alert.alert_id]
    words += [alert.model.name, alert.model.version, *map(_wording, alert.reasons)]
    words += map(shown, alert.entities.values())
    key = f"{alert.alert_id[:TEXT_LIMIT]}-{alert.model.version[:TEXT_LIMIT]}"
    return Listed(record.timestamp_ms, key, "\n".join(words).casefold(), record.value or b"")


def headline(entry: Listed) -> dict[str, Any]:
    alert = decode_alert(entry.message)
    return {
        "key": entry.key,
        "id": mask_id(alert.transaction_id[:TEXT_LIMIT]),
        "run": alert.run and mask_id(alert.run[:TEXT_LIMIT]),
        "scored_at": alert.scored_at,
        "score": alert.score,
        "amount": alert.amount,
        "inputs": list(map(_wording, alert.reasons[:3])),
    }


def detail(entry: Listed) -> dict[str, Any]:
    """Values become text, and `None` for a null. Pairs keep an order that an object would not."""
    alert = decode_alert(entry.message)
    return headline(entry) | {
        "alert_id": alert.alert_id,
        "time": shown(alert.time) if isinstance(alert.time, str) else alert.time,
        "entities": [[name, shown(text)] for name, text in alert.entities.items()],
        "threshold": alert.threshold,
        "model": alert.model,
        "source": alert.source,
        "produced_at": alert.produced_at,
        "reasons": [[shown(r.input), _text(r.value), r.contribution] for r in alert.reasons],
        "transaction": [[name, _text(value)] for name, value in alert.transaction.items()],
    }


def _text(value: Value) -> str | None:
    """For people, and with no card number, even if the alert's writer left one in.

    >>> [_text(each) for each in (-2.3122265423263, 160296.36, 21249.0, 4111111111111234.0)]
    ['-2.31223', '160,296.36', '21,249', '4.11111e+15']
    """
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        in_full = 1000 <= abs(value) < LEAST_AS_A_NUMBER
        return f"{value:,.2f}".removesuffix(".00") if in_full else f"{value:.6g}"
    return value and shown(value)


def shown(text: str) -> str:
    """Short, and with card numbers masked."""
    return mask_cards(text[: 4 * TEXT_LIMIT])[:TEXT_LIMIT]


def _wording(reason: Reason) -> str:
    """A number says little without its scale, so the list leaves it out."""
    if isinstance(reason.value, float):
        return shown(reason.input)
    return f"{shown(reason.input)}={_text(reason.value) or 'missing'}"


class NewestAlerts:
    """At most `MOST_ALERTS`, and fewer if they would take more than `MOST_BYTES`."""

    def __init__(self) -> None:
        self.by_key: dict[str, Listed] = {}
        self._oldest_first: list[Listed] = []
        self._bytes = 0

    def add(self, entries: Iterable[Listed]) -> None:
        for entry in entries:
            if self.by_key.setdefault(entry.key, entry) is entry:
                heapq.heappush(self._oldest_first, entry)
                self._bytes += len(entry.message)
            while len(self.by_key) > MOST_ALERTS or self._bytes > MOST_BYTES:
                oldest = heapq.heappop(self._oldest_first)
                self._bytes -= len(self.by_key.pop(oldest.key).message)

    def search(self, text: str) -> list[Listed]:
        """Those that hold `text`, newest first. A whole card number finds its masked form."""
        text = text.strip().casefold()
        masked = mask_cards(text)
        found = (each for each in self._oldest_first if text in each.words or masked in each.words)
        return sorted(found, reverse=True)
