"""Notices a feed that is not keyed by card, and so spreads a card's history over partitions."""

from fraudstream.codecs.json import read_object
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record

LOOKED_AT = 8
"""Of each batch."""
REMEMBERED = 10_000


class KeyingCheck:
    """Any key will do, such as a token, as long as a card always has the same one."""

    def __init__(self, card_column: str) -> None:
        self._column = card_column
        self._keys: dict[int, int] = {}

    def stray(self, batch: MessageBatch) -> Record | None:
        if len(self._keys) > REMEMBERED:
            self._keys.clear()
        for record in map(batch.record, range(min(LOOKED_AT, len(batch.values)))):
            if card := self._card(record):
                key = hash(record.key)
                if not record.key or self._keys.setdefault(hash(card), key) != key:
                    return record
        return None

    def _card(self, record: Record) -> str | None:
        fields = read_object(record.value or b"")
        card = fields.get(self._column) if isinstance(fields, dict) else None
        return None if card is None else str(card)
