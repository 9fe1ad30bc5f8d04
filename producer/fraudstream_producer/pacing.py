"""When each row is due, in seconds from the start of the replay.

The schedule is absolute: a row that is sent late does not delay the others.
The times that `due` returns never decrease, even between calls. `time_at` is the event time
that the feed has reached while it waits for the next row.
"""

import math
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.float64]

SHORTEST_WAIT = 0.001
LONGEST_WAIT = 0.2


def when_due(due: Seconds) -> Iterator[tuple[float, int, int]]:
    """Sleep until rows are due. Yield the time, and the start and end of the rows to send.

    `due` is in `time.monotonic()` seconds. During a long wait, an empty range is yielded every
    `LONGEST_WAIT` seconds, so that the caller can stop or do other work.
    """
    start = 0
    while start < len(due):
        now = time.monotonic()
        end = int(due.searchsorted(now, "right"))
        yield now, start, end
        if end < len(due):
            wake = min(max(due[end], now + SHORTEST_WAIT), now + LONGEST_WAIT)
            time.sleep(max(0, wake - time.monotonic()))
        start = end


class AtRate:
    """Evenly spaced rows; at an infinite rate, all are due at once.

    >>> AtRate(4).due(3, None).tolist()
    [0.0, 0.25, 0.5]
    """

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._rows = 0

    def due(self, count: int, times: Seconds | None) -> Seconds:
        first, self._rows = self._rows, self._rows + count
        return np.arange(first, self._rows) / self._rate

    def time_at(self, elapsed: float) -> float:
        return -math.inf


class AtSpeed:
    """Plays event time `speed` times as fast. A row that is out of time order is due at once.

    >>> AtSpeed(2).due(4, np.array([100.0, 104, 101, 106])).tolist()
    [0.0, 2.0, 2.0, 3.0]
    """

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._origin: float | None = None
        self._latest = -math.inf

    def due(self, count: int, times: Seconds | None) -> Seconds:
        assert times is not None
        if self._origin is None:
            self._origin = float(times[0])
        latest = np.maximum(np.maximum.accumulate(times), self._latest)
        self._latest = latest[-1]
        return (latest - self._origin) / self._speed

    def time_at(self, elapsed: float) -> float:
        assert self._origin is not None
        return self._origin + elapsed * self._speed


Pace = AtRate | AtSpeed
