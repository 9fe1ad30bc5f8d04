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
from fraudstream_producer.feed import Place, Stretch
from fraudstream_producer.pacing import Seconds


class Outbox:
    """Outcomes leave in the order of their rows. Memory grows with the delay, not the file.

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
        self._held: deque[tuple[int, Batch, Seconds]] = deque()
        self.acknowledged = 0
        self.still_open = 0
        """Of those, genuine labels of a live feed that were not published, as they are not known
        yet: dated ahead, they would overrule a chargeback that comes before then."""

    @property
    def next_place(self) -> Place | None:
        """The first row whose outcome is still held."""
        return Place(int(self._held[0][1].positions[0]), self._held[0][0]) if self._held else None

    def hold(self, stretch: Stretch, clock: Seconds) -> None:
        """`clock` is the feed's time at each row, and never falls."""
        slim = stretch.rows.with_roles_only()
        self._held.append((stretch.lap, slim, clock + self._delay))

    def release(self, now: float, most: float = np.inf) -> None:
        """Publish what is due at `now`, to `most` rows in all. Returns once the broker has it."""
        while self._held and self._held[0][2][0] <= now and self.acknowledged < most:
            lap, rows, due = self._held[0]
            count = int(min(int(due.searchsorted(now, "right")), most - self.acknowledged))
            self._await_rows(self.acknowledged + count)
            self._publish(rows[:count], due[:count])
            self.acknowledged += count
            self._held.popleft()
            if count < len(rows):
                self._held.appendleft((lap, rows[count:], due[count:]))

    def _publish(self, rows: Batch, due: Seconds) -> None:
        def listed(values: Any) -> Sequence[Any]:
            return [None] * len(rows) if values is None else list(values.tolist())

        if not self._run and rows.times is not None:
            settled = (rows.labels == 1) | (rows.times + self._delay <= time.time())
            self.still_open += int((~settled).sum())
            rows = rows[settled]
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
                entities=dict(zip(names, owners, strict=True)),
                label=label,
                known_at=known_at,
            )
            for each, owners, happened, amount, label, known_at in zip(
                ids, entities, *columns, strict=False
            )
        ]
        self._writer.send([each.encode() for each in ids], list(map(encode_outcome, outcomes)))
        self._writer.flush()
