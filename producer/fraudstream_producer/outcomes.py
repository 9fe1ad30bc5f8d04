"""Holds back each row's label until it would have become known."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from fraudstream.batch.batch import Batch
from fraudstream.kafka.interface import Writer
from fraudstream.messages.outcome import Outcome, encode_outcome
from fraudstream_producer.feed import FeedBatch, FeedPosition
from fraudstream_producer.pacing import Seconds


class OutcomeQueue:
    """Publishes outcomes in the order of their rows. Memory grows with the delay, not the file.

    `await_rows(n)` must return only when the broker has the first `n` transactions, so that no
    outcome is published for a transaction that may never arrive.
    """

    def __init__(
        self, writer: Writer, run: str, delay: float, await_rows: Callable[[int], None]
    ) -> None:
        self._await_rows = await_rows
        self._writer = writer
        self._run = run
        self._delay = delay
        self._waiting: deque[tuple[int, Batch, Seconds]] = deque()
        self.acknowledged = 0
        self.withheld = 0
        """How many of those were not published, because they are not known yet. That is true of an
        empty label. In a live feed it is also true of a label 0 that is dated in the future, which
        would overrule a chargeback that comes earlier."""

    @property
    def next_position(self) -> FeedPosition | None:
        """The first row whose outcome is still waiting."""
        return (
            FeedPosition(int(self._waiting[0][1].positions[0]), self._waiting[0][0])
            if self._waiting
            else None
        )

    def add(self, batch: FeedBatch, clock: Seconds) -> None:
        """`clock` is the feed's time at each row, and never decreases."""
        self._waiting.append((batch.lap, batch.rows.with_roles_only(), clock + self._delay))

    def release(self, now: float, most: float = np.inf) -> None:
        """Publish what is due at `now`, up to a total of `most` rows, and wait for the broker."""
        while self._waiting and self._waiting[0][2][0] <= now and self.acknowledged < most:
            lap, rows, due = self._waiting[0]
            count = int(min(int(due.searchsorted(now, "right")), most - self.acknowledged))
            self._await_rows(self.acknowledged + count)
            self._publish(rows[:count], due[:count])
            self.acknowledged += count
            self._waiting.popleft()
            if count < len(rows):
                self._waiting.appendleft((lap, rows[count:], due[count:]))

    def _publish(self, rows: Batch, due: Seconds) -> None:
        def listed(values: Any) -> Sequence[Any]:
            return [None] * len(rows) if values is None else list(values.tolist())

        is_final = rows.has_label
        if not self._run and rows.times is not None:
            is_final &= (rows.labels == 1) | (rows.times + self._delay <= time.time())
        self.withheld += int((~is_final).sum())
        rows, due = rows[is_final], due[is_final]
        if not len(rows):
            return
        ids, names = rows.ids.tolist(), rows.roles.entities
        entities = zip(*rows.entities.values(), strict=True) if names else repeat(())
        known = due if rows.times is None else rows.times + self._delay
        columns = map(listed, (rows.times, rows.amounts, rows.labels, known))
        outcomes = [
            Outcome(
                run=self._run,
                id=each,
                time=happened,
                amount=amount,
                entities=dict(zip(names, entity_ids, strict=True)),
                label=label,
                known_at=known_at,
            )
            for each, entity_ids, happened, amount, label, known_at in zip(
                ids, entities, *columns, strict=False
            )
        ]
        self._writer.send([each.encode() for each in ids], list(map(encode_outcome, outcomes)))
        self._writer.flush()
