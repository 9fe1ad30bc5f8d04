"""Finds the history of cards whose numbers release 0.1.0 stored with spaces or dashes.

That release hashed a card number as it was sent, and we now hash only its digits. A hash cannot be
reversed, so the old events are found when the card is next seen, by hashing its usual spellings.
"""

import math

import numpy as np

from fraudstream.batch.batch import Texts
from fraudstream.features.windows.events import Events
from fraudstream.features.windows.hashing import hashed

CARD_DIGITS = range(13, 20)
SEPARATORS = " -"


class MigratedCards:
    """The migrated events of one run. Each has one key slot, which is the card."""

    def __init__(self) -> None:
        self.last_time = -math.inf
        self._unsorted: list[Events] = []
        self._events: Events | None = None
        self._seen: set[str] = set()

    def hold(self, events: Events) -> None:
        self._unsorted.append(events)
        self.last_time = max(self.last_time, float(events.times.max()))

    def claim(self, cards: Texts) -> Events | None:
        """Copies of the events under these cards' other spellings, once for each card."""
        numbers = {card for card in cards if len(card) in CARD_DIGITS and card.isdigit()}
        new = sorted(numbers - self._seen)
        if not new:
            return None
        self._seen.update(new)
        events = self._sorted()
        ((slot, stored),) = events.keys.items()
        spellings = {spelling: card for card in new for spelling in _spellings(card)}
        old = hashed(list(spellings))
        first, stop = stored.searchsorted(old), stored.searchsorted(old, side="right")
        if not len(found := np.flatnonzero(stop > first)):
            return None
        copies = events[np.concatenate([np.arange(first[at], stop[at]) for at in found])]
        keys = hashed(list(spellings.values())).repeat(stop - first)
        return Events(copies.times, copies.ids, {slot: keys}, copies.values)

    def _sorted(self) -> Events:
        if self._unsorted:
            held = [] if self._events is None else [self._events]
            events = next(Events.concat([*held, *self._unsorted]))
            (cards,) = events.keys.values()
            self._events, self._unsorted = events[cards.argsort(kind="stable")], []
        assert self._events is not None
        return self._events


def _spellings(card: str) -> list[str]:
    """In groups of four digits, and as American Express and Diners Club print their numbers."""
    groupings = [[card[at : at + 4] for at in range(0, len(card), 4)]]
    if len(card) in (14, 15):
        groupings.append([card[:4], card[4:10], card[10:]])
    return [separator.join(groups) for groups in groupings for separator in SEPARATORS]
