"""Reads the dead-letter topic, and tells which dead letters were retried."""

import logging
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.messages.dead_letter import DeadLetterHeaders, read_headers
from fraudstream.messages.record import Record

log = logging.getLogger(__name__)


class Letter(NamedTuple):
    record: Record
    headers: DeadLetterHeaders
    retried: bool


class DeadLetterReader:
    """Leaves out dead letters that arrive later, so that a retry never retries its own results."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self.cluster = cluster
        self.topic = cluster.settings.dead_letter_topic
        self._group = group
        cluster.ensure_topics(self.topic)
        self.ends = cluster.offsets(self.topic, "latest", settled=False)

    def group_of(self, cause: str) -> str:
        """Each cause has its own offsets, so that retrying one leaves the others waiting."""
        return f"{self._group}-{cause}"

    def holds(self, record: Record) -> bool:
        return record.offset < self.ends.get(record.partition, 0)

    def letters(self, causes: Collection[str]) -> Iterator[Letter]:
        """Yield the dead letters that have one of `causes`, or all if no cause is given."""
        cluster = self.cluster
        retried = cache(lambda cause: cluster.committed(self.topic, self.group_of(cause)))
        with open_topic(cluster, self.topic) as reader:
            for batch in reader.read_to(self.ends):
                for record in filter(self.holds, batch.records()):
                    headers = read_headers(record)
                    if headers is None:
                        log.warning("skipping %s: it is not a dead letter", record.place)
                    elif not causes or headers.cause in causes:
                        offset = retried(headers.cause).get(record.partition, 0)
                        yield Letter(record, headers, record.offset < offset)
