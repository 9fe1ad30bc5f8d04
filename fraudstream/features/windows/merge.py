"""Merges the partitions of a topic by event time, as Kafka Streams does."""

from collections.abc import Collection

import numpy as np

from fraudstream.features.windows.events import Floats

LARGEST_TIE = 100_000
"""If one partition has more rows of one time than this, they are released in parts."""


class EventTimeMerge:
    """Says how many rows of each partition may be processed. The caller keeps the rows.

    The watermark is the earliest time that a partition with lag may still deliver. Rows before it
    are released, so rows of one time stay together. A partition at its end holds nothing back.
    Each partition's rows are released in their own order, so that offsets can be committed.
    """

    def __init__(self) -> None:
        self._times: dict[int, Floats] = {}

    def add(self, partition: int, times: Floats) -> None:
        """A row whose time is NaN, such as a dead letter, goes with its neighbours."""
        self._times[partition] = np.append(self._times.get(partition, ()), times)

    def buffered(self, partition: int) -> int:
        return len(self._times.get(partition, ()))

    def waiting_for(self, lagging: Collection[int]) -> set[int]:
        """The partitions that hold the watermark back. They must not be paused."""
        reached = {partition: self._reached(partition) for partition in lagging}
        watermark = min(reached.values(), default=np.inf)
        return {partition for partition in lagging if reached[partition] == watermark}

    def release(self, lagging: Collection[int]) -> dict[int, int]:
        """`lagging` names the partitions that have messages which were not added yet."""
        watermark = min(map(self._reached, lagging), default=np.inf)
        counts = {}
        for partition, times in self._times.items():
            count = len(times)
            if lagging:
                turns = _turns(times)
                count = int(turns.searchsorted(watermark))
                if (tied := int(turns.searchsorted(watermark, side="right"))) > count + LARGEST_TIE:
                    count = tied
            if count:
                counts[partition], self._times[partition] = count, times[count:]
        return counts

    def _reached(self, partition: int) -> float:
        """The last row's time is not trusted until the next row confirms it."""
        if self.buffered(partition) < 2:
            return -np.inf
        return float(_turns(self._times[partition])[-2])


def _turns(times: Floats) -> Floats:
    """The time at which each row's turn comes. One stray future time does not block the rest."""
    confirmed = np.fmin(times, np.append(times[1:], np.nan))
    return np.maximum.accumulate(np.where(np.isnan(confirmed), -np.inf, confirmed))
