"""Counts the dead letters of one topic by their cause."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from fraudstream.batch.faults import Cause
from fraudstream.messages.dead_letter import DeadLetterHeaders
from fraudstream_dashboard.state.alerts import display_text
from fraudstream_dashboard.state.latest import Entries, Entry, LatestByKey

LETTERS_KEPT = 500_000
CAUSES: tuple[str, ...] = get_args(Cause)


class DeadLetterCounts:
    """A message that two groups refused counts once."""

    def __init__(self) -> None:
        self._letters = LatestByKey(LETTERS_KEPT)
        self._latest: dict[str, tuple[int, str]] = {}

    def add(self, letters: Sequence[tuple[int, DeadLetterHeaders]]) -> None:
        """Each letter comes with its Kafka timestamp."""
        rows = [Entry(each.source, at, CAUSES.index(each.cause)) for at, each in letters]
        self._letters.add(Entries.of(rows))
        for at, each in letters:
            letter = (at, each.reason)
            self._latest[each.cause] = max(self._latest.get(each.cause, letter), letter)

    def view(self) -> list[dict[str, Any]]:
        counts = np.bincount(self._letters.entries().codes, minlength=len(CAUSES)).tolist()
        return [
            {"cause": cause, "count": count, "reason": display_text(self._latest[cause][1])}
            for cause, count in Counter(dict(zip(CAUSES, counts, strict=True))).most_common()
            if count
        ]
