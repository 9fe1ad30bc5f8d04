"""Tracks which rows the broker has acknowledged, so that a stopped replay can be resumed."""

import time
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.kafka.interface import Writer
from fraudstream_producer.feed import FeedPosition


class ResumePoint(NamedTuple):
    """Where another process must begin, so that no row and no outcome is lost."""

    position: FeedPosition
    rows_before: int
    already_sent: int
    """How many rows from that position on were sent, and lack only their outcome."""


class ReplayProgress:
    """Other threads may read the attributes, and they are still right after a failure."""

    def __init__(self, start: FeedPosition) -> None:
        self.started = self.seconds = 0.0
        self.acknowledged = 0
        self.contiguous = 0
        """The rows that were acknowledged before the first row that was not."""
        self.next_position = start
        """The position that follows those rows."""
        self.fraction: float | None = None
        self._in_flight: deque[tuple[int, NDArray[np.int64]]] = deque()

    @property
    def rate(self) -> float:
        return self.acknowledged / self.seconds if self.seconds else 0.0

    def expect(self, lap: int, row_numbers: NDArray[np.int64]) -> None:
        """Record which rows will be sent next."""
        self._in_flight.append((lap, row_numbers))

    def update(self, writer: Writer) -> None:
        self.acknowledged, contiguous = writer.delivery()
        self.seconds = time.monotonic() - self.started
        while (new := contiguous - self.contiguous) > 0:
            lap, numbers = self._in_flight.popleft()
            done, rest = numbers[:new], numbers[new:]
            self.contiguous += len(done)
            self.next_position = FeedPosition(int(done[-1]) + 1, lap)
            if len(rest):
                self._in_flight.appendleft((lap, rest))
