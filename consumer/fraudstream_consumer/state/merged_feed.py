"""Follows every partition of the transactions topic, and hands out its messages in time order."""

import math
import time

import numpy as np

from fraudstream.features.windows.events import Floats
from fraudstream.kafka.clients import open_follower
from fraudstream.kafka.interface import MessageBatch, Offsets
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_consumer.state.held import DecodedBatch, Envelopes, HeldMessages
from fraudstream_consumer.state.merge import release
from fraudstream_consumer.state.store import POLL_SECONDS

GRACE_SECONDS = 0.025
"""How long a message waits for earlier ones that a producer is still sending to other partitions.

It does not wait if every partition has a later message already.
"""
DOUBT_SECONDS = 0.05
"""If a partition seems to have lag but delivers nothing for this long, the broker is asked."""
HELD_BYTES = 128 << 20
"""Above this, the partitions that are ahead of the others are paused."""
SMALLEST_POLL = 500


class MergedFeed:
    """A partition has lag while it is before an end offset that the broker has reported."""

    def __init__(self, cluster: Cluster, starts: Offsets) -> None:
        self._cluster, self._topic = cluster, cluster.settings.topic
        self._reader = open_follower(cluster.settings, self._topic, starts)
        self.held = HeldMessages()
        self._fetched = dict(starts)
        self._moved_at = dict.fromkeys(starts, time.monotonic())
        self._settled: Offsets = {}
        """The ends that the broker gave when it was last asked. They stop at open transactions."""
        self._at_end: Offsets = {}
        """The partitions that had reached those ends, with their positions."""
        self._blocked: Offsets = {}
        """The ends that the fetches had shown by then. They include open transactions."""
        self._paused: set[int] = set()
        self._stale: set[int] = set()
        """The partitions that were paused, and so do not know their ends."""
        self._has_more, self._until = False, -math.inf

    @property
    def partition_count(self) -> int:
        return len(self._fetched)

    @property
    def positions(self) -> Offsets:
        """For each partition, the offset of the first message that was not yet taken."""
        return self._fetched | self.held.first_offsets()

    def poll(self, limit: int) -> MessageBatch:
        """The caller decodes the messages and adds them to `held`."""
        wait = 0 if self._has_more else GRACE_SECONDS / 4 if self.held.nbytes else POLL_SECONDS
        if self._paused:
            # A whole poll may now come from one partition, and each partition gets such a turn.
            limit = min(limit, max(SMALLEST_POLL, limit // self.partition_count))
        batch = self._reader.poll(limit, wait)
        for partition, position in (batch.positions or {}).items():
            if position != self._fetched.get(partition):
                self._fetched[partition], self._moved_at[partition] = position, time.monotonic()
        return batch

    def look_up_ends(self) -> None:
        """Ask the broker for the ends of the partitions. This also finds new partitions."""
        self._blocked = self._reader.seen_ends()
        self._settled = ends = self._cluster.end(self._topic).offsets
        if added := ends.keys() - self._fetched.keys():
            self._reader.add_partitions(added)
            self._fetched |= dict.fromkeys(added, 0)
            self._moved_at |= dict.fromkeys(added, time.monotonic())
        self._at_end = {p: at for p, at in self._fetched.items() if at >= ends.get(p, 0)}
        self._stale = self._paused | (self._stale - self._at_end.keys())

    def take(self, limit: int) -> tuple[DecodedBatch, Envelopes] | None:
        """About `limit` messages at most, whose earlier transactions have all arrived."""
        held, now = self.held.envelopes, time.monotonic()
        if not len(held):
            self._has_more = False
            self._pause(set())
            return None
        grace = GRACE_SECONDS if len(self._fetched) > 1 else 0
        is_new, times = held.polled_at > now - grace, _merge_times(held)
        ready = release(
            held.partitions, times, is_new, self._fetched, self._lagging(), limit, self._until
        )
        self._has_more, self._until = ready.is_cut, ready.until
        taken = self.held.take(ready.rows) if ready.rows.any() else None
        if any(self._is_in_doubt(partition, now) for partition in ready.waiting_for):
            self.look_up_ends()
        if self.held.nbytes > HELD_BYTES:
            self._pause(self.held.first_offsets().keys() - ready.waiting_for)
        else:
            is_full = self.held.nbytes > HELD_BYTES // 2
            self._pause(self._paused - ready.waiting_for if is_full else set())
        return taken

    def close(self) -> None:
        self._reader.close()

    def _lagging(self) -> list[int]:
        seen = self._reader.seen_ends()

        def lags(partition: int, position: int) -> bool:
            if position < self._settled.get(partition, 0) or partition in self._stale:
                return True
            if self._at_end.get(partition) == position:
                # An end that has not moved since then belongs to an open transaction.
                return seen.get(partition, 0) > max(position, self._blocked.get(partition, 0))
            return position < seen.get(partition, position + 1)

        return [partition for partition, at in self._fetched.items() if lags(partition, at)]

    def _is_in_doubt(self, partition: int, now: float) -> bool:
        is_known = self._fetched[partition] < self._settled.get(partition, 0)
        return not is_known and now - self._moved_at[partition] > DOUBT_SECONDS

    def _pause(self, partitions: set[int]) -> None:
        """A partition at its end is left alone. Paused, it would seem to have lag for ever."""
        partitions = {p for p in partitions if self._at_end.get(p) != self._fetched[p]}
        if partitions != self._paused:
            self._reader.pause(partitions)
            self._paused, self._stale = partitions, self._stale | partitions


def _merge_times(held: Envelopes) -> Floats:
    """Each run has a clock of its own. So several runs are merged in the order they were sent."""
    runs = held.runs[~np.isnan(held.times)]
    return held.timestamps.astype(np.float64) if (runs != runs[:1]).any() else held.times
