"""The dead-letter topic as it stands at one moment, and which of its letters were retried."""

import logging
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cache
from typing import NamedTuple

from fraudstream.kafka.interface import MessageBatch, Offsets, Reader, StartOffsets
from fraudstream.kafka.kafka_python.client import KafkaPythonReader
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.messages.dead_letter import DeadLetterHeaders, read_headers
from fraudstream.messages.record import Record

log = logging.getLogger(__name__)

POLL_LIMIT = 500
POLL_SECONDS = 0.2


class Letter(NamedTuple):
    record: Record
    envelope: DeadLetterHeaders
    retried: bool


class DeadLetterReader:
    """Letters that arrive after it is made are not in it, so a retry never meets its own echo."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.cluster = cluster
        self.topic = cluster.settings.dead_letter_topic
        self._group = group
        cluster.ensure_topics(self.topic)
        self._ends = cluster.offsets(self.topic, "latest", settled=False)

    def group_of(self, cause: str) -> str:
        """Each cause keeps its own place, so that retrying one leaves the others waiting."""
        return f"{self._group}-{cause}"

    def holds(self, record: Record) -> bool:
        return record.offset < self._ends.get(record.partition, 0)

    def letters(self, causes: Collection[str]) -> Iterator[Letter]:
        """Those with one of `causes`, or all if there is none; oldest first in each partition."""
        cluster = self.cluster
        retried = cache(lambda cause: cluster.committed(self.topic, self.group_of(cause)))
        placement = StartOffsets(cluster.offsets(self.topic, "earliest"))
        with (
            closing(LagMonitor(cluster, self.topic, None)) as watch,
            closing(KafkaPythonReader(cluster.settings, self.topic, None, placement)) as reader,
        ):
            for batch in batches_up_to(self._ends, reader, watch):
                for record in filter(self.holds, batch.records()):
                    envelope = read_headers(record)
                    if envelope is None:
                        log.warning("passing over %s: it is no dead letter", record.place)
                    elif not causes or envelope.cause in causes:
                        place = retried(envelope.cause).get(record.partition, 0)
                        yield Letter(record, envelope, record.offset < place)

    def batches(self, reader: Reader, watch: LagMonitor) -> Iterator[MessageBatch]:
        return batches_up_to(self._ends, reader, watch)


def batches_up_to(ends: Offsets, reader: Reader, watch: LagMonitor) -> Iterator[MessageBatch]:
    """Until the reader's partitions have reached `ends`. A batch may go past them."""
    while True:
        batch = reader.poll(POLL_LIMIT, POLL_SECONDS)
        yield batch
        if batch.values:
            watch.progressed()
        else:
            watch.no_progress(batch.positions)
        if batch.positions is not None and all(
            at >= ends.get(partition, 0) for partition, at in batch.positions.items()
        ):
            return
