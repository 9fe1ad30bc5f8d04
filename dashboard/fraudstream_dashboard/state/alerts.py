"""The newest alerts, for the list, its search and the detail view."""

import heapq
from collections.abc import Iterable
from typing import Any

import msgspec

from fraudstream.batch.card_numbers import LEAST_AS_A_NUMBER, mask_cards, mask_id
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.messages.alert import Alert, Reason, Value
from fraudstream.messages.record import Record

MAX_ALERTS = 5000
MAX_BYTES = 32 << 20


class IndexedAlert(msgspec.Struct, order=True):
    """Ordered by age. Each model and group has its own `key` for the same transaction."""

    timestamp: int
    key: str
    search_text: str
    message: bytes
    group: str


def read_alert(value: bytes | None) -> Alert | None:
    try:
        return Alert.model_validate_json(value or b"")
    except ValueError:
        return None


def to_stored(record: Record, alert: Alert, group: str | None) -> IndexedAlert:
    words = [alert.transaction_id, alert.run or "", alert.alert_id]
    words += [alert.model.name, alert.model.version, *map(_reason_text, alert.reasons)]
    words += map(display_text, alert.entities.values())
    words += [alert.action, *(display_text(rule.name) for rule in alert.rules)] * bool(alert.rules)
    key = f"{alert.alert_id[:TEXT_LIMIT]}-{alert.model.version[:TEXT_LIMIT]}"
    if group:
        key += f"-{group}"
    text = "\n".join([*words, group or ""]).casefold()
    return IndexedAlert(record.timestamp_ms, key, text, record.value or b"", group or "")


def summary(entry: IndexedAlert) -> dict[str, Any]:
    alert = Alert.model_validate_json(entry.message)
    return {
        "key": entry.key,
        "id": mask_id(alert.transaction_id[:TEXT_LIMIT]),
        "run": alert.run and mask_id(alert.run[:TEXT_LIMIT]),
        "group": entry.group,
        "model": alert.model.model_dump(),
        "scored_at": alert.scored_at,
        "score": alert.score,
        "amount": alert.amount,
        "inputs": list(map(_reason_text, alert.reasons[:3])),
        "action": alert.action,
        "rules": [display_text(rule.name) for rule in alert.rules],
    }


def detail(entry: IndexedAlert) -> dict[str, Any]:
    """Values become text, or `None` if missing. Lists of pairs keep their order in a browser."""
    alert = Alert.model_validate_json(entry.message)
    return summary(entry) | {
        "alert_id": alert.alert_id,
        "time": display_text(alert.time) if isinstance(alert.time, str) else alert.time,
        "entities": [[name, display_text(text)] for name, text in alert.entities.items()],
        "threshold": alert.threshold,
        "source": alert.source.model_dump(),
        "produced_at": alert.produced_at,
        "reasons": [
            [display_text(r.input), value_text(r.value), r.contribution, value_text(r.typical)]
            for r in alert.reasons
        ],
        "rules_version": alert.rules_version and display_text(alert.rules_version),
        "rule_values": [
            [[display_text(name), value_text(value)] for name, value in rule.values.items()]
            for rule in alert.rules
        ],
        "transaction": [[name, value_text(value)] for name, value in alert.transaction.items()],
    }


def value_text(value: Value) -> str | None:
    """Format a value for people. A card number is masked, even if the alert holds it in full.

    >>> [value_text(each) for each in (-2.3122265423263, 160296.36, 21249.0, 4111111111111234.0)]
    ['-2.31223', '160,296.36', '21,249', '4.11111e+15']
    """
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        in_full = 1000 <= abs(value) < LEAST_AS_A_NUMBER
        return f"{value:,.2f}".removesuffix(".00") if in_full else f"{value:.6g}"
    return value and display_text(value)


def display_text(text: str) -> str:
    """Shorten a text and mask its card numbers."""
    return mask_cards(text[: 4 * TEXT_LIMIT])[:TEXT_LIMIT]


def _reason_text(reason: Reason) -> str:
    """A number says little without its scale, so the list leaves it out."""
    if isinstance(reason.value, float):
        return display_text(reason.input)
    return f"{display_text(reason.input)}={value_text(reason.value) or 'missing'}"


class NewestAlerts:
    """At most `MAX_ALERTS`, and fewer if they would take more than `MAX_BYTES`."""

    def __init__(self) -> None:
        self.by_key: dict[str, IndexedAlert] = {}
        self._oldest_first: list[IndexedAlert] = []
        self._bytes = 0

    def add(self, entries: Iterable[IndexedAlert]) -> None:
        for entry in entries:
            if self.by_key.setdefault(entry.key, entry) is entry:
                heapq.heappush(self._oldest_first, entry)
                self._bytes += len(entry.message)
            while len(self.by_key) > MAX_ALERTS or self._bytes > MAX_BYTES:
                oldest = heapq.heappop(self._oldest_first)
                self._bytes -= len(self.by_key.pop(oldest.key).message)

    def search(self, text: str) -> list[IndexedAlert]:
        """The alerts that contain `text`. A card number finds its masked form.

        The alert with that id comes first, then those with a value that equals it, then the newest.
        """
        text = text.strip().casefold()
        masked = mask_cards(text)
        found = (
            each
            for each in self._oldest_first
            if text in each.search_text or masked in each.search_text
        )

        def rank(alert: IndexedAlert) -> tuple[bool, bool, int, str]:
            words = alert.search_text.split("\n") if text else [None]
            return words[0] == text, text in words or masked in words, alert.timestamp, alert.key

        return sorted(found, key=rank, reverse=True)
