"""The two ways to read a topic: follow it, or read it up to an end.

Both have one timeout rule, which `LagMonitor` applies: a reader gives up with `FraudstreamError`
after `--give-up-after` seconds without progress. Waiting on a quiet topic counts as progress.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from fraudstream.kafka.clients import open_follower
from fraudstream.kafka.interface import MessageBatch, Offsets, Reader
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.lag_monitor import LagMonitor

POLL_LIMIT = 2000
POLL_SECONDS = 0.2
SHORT_POLL_SECONDS = 0.01
"""A partition often ends with a transaction marker, which does not end the wait of a poll."""


@dataclass
class TopicReader:
    """Yields every poll's batch, even an empty one, so that the caller can stop at any time.

    Reading can raise `RetriableError`, `OffsetsGone` and `TopicRecreated`.
    """

    client: Reader
    lag_monitor: LagMonitor
    positions: Offsets = field(default_factory=dict)
    """The offsets that follow the last batch."""

    def follow(
        self, stopped: Callable[[], bool], limit: int = POLL_LIMIT
    ) -> Iterator[MessageBatch]:
        """Read until `stopped()` is true. Partitions that are added to the topic are read too."""
        while not stopped():
            self.client.add_partitions(self.lag_monitor.ends)
            yield from self._poll(limit, POLL_SECONDS)

    def read_to(self, ends: Offsets, limit: int = POLL_LIMIT) -> Iterator[MessageBatch]:
        """Read until the reader's partitions have reached `ends`. The last batch may go further."""
        self.client.add_partitions(ends)
        done = all(self.positions.get(partition, 0) >= end for partition, end in ends.items())
        while not done:
            for batch in self._poll(limit, SHORT_POLL_SECONDS):
                yield batch
                done = batch.positions is not None and all(
                    offset >= ends.get(partition, 0) for partition, offset in self.positions.items()
                )

    def _poll(self, limit: int, timeout: float) -> Iterator[MessageBatch]:
        batch = self.client.poll(limit, timeout)
        if batch.positions is not None:
            self.positions = batch.positions
        yield batch
        # Noted only now, because the time that the caller spent on the batch is not a stall.
        if batch.values:
            self.lag_monitor.progressed()
        else:
            self.lag_monitor.no_progress(batch.positions)


@contextmanager
def open_topic(
    cluster: Cluster, topic: str, starts: Offsets | None = None, *, client: str = "kafka-python"
) -> Iterator[TopicReader]:
    """Read in no group, from `starts` or else from the earliest offsets.

    Pass the settings' `client` where there is much to read.
    """
    settings = cluster.settings.model_copy(update={"client": client})
    starts = cluster.offsets(topic, "earliest") if starts is None else starts
    with (
        closing(LagMonitor(cluster, topic, None)) as lag_monitor,
        closing(open_follower(settings, topic, starts)) as follower,
    ):
        yield TopicReader(follower, lag_monitor, starts)
