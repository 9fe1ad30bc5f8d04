"""The compacted topic that holds a group's history, partition for partition."""

import hashlib
import re
from collections.abc import Callable, Collection
from typing import Literal, TypeVar

import msgspec

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    OffsetsGone,
    RetriableError,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.kafka.topics import state_topic
from fraudstream.messages.record import Outgoing

READ_LIMIT = 10_000
BOOKMARK_KEY = b"bookmark"
START_KEY = b"start"
"""For every partition, the offset before which messages are only history."""

T = TypeVar("T")
Records = dict[bytes, bytes | None]


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """Says which history a partition's records are, and how far they go."""

    format_version: Literal[1] = 1
    history: str
    position: int
    """The group's committed offset."""


def topic_name(topic: str, group: str) -> str:
    """
    >>> topic_name("transactions", "live"), topic_name("t", "a b")
    ('transactions-history-live', 't-history-a-b-6fe5173e')
    """
    name = f"{topic}-history-{group}"
    legal = re.sub(r"[^a-zA-Z0-9._-]", "-", name)[:240]
    return name if legal == name else f"{legal}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class StateTopic:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        source = cluster.settings.topic
        self.name = topic_name(source, group)
        cluster.require_topic(state_topic(self.name, cluster.partition_count(source)))
        self.partitions = cluster.partition_count(self.name)

    def read(
        self, partitions: Collection[int], on_batch: Callable[[MessageBatch], None]
    ) -> dict[int, Records]:
        """The last value of each key, once every open transaction has ended."""
        cluster = self._cluster
        firsts = cluster.offsets(self.name, "earliest")
        lasts = cluster.offsets(self.name, "latest", settled=False)
        starts = {p: firsts[p] for p in partitions if firsts[p] < lasts[p]}
        found: dict[int, Records] = {partition: {} for partition in partitions}
        if not starts:
            return found
        try:
            with open_topic(cluster, self.name, starts, client=cluster.settings.client) as reader:
                for batch in reader.read_to({p: lasts[p] for p in starts}, READ_LIMIT):
                    for record in batch.records():
                        found[record.partition][record.key or b""] = record.value
                    on_batch(batch)
        except (OffsetsGone, TopicRecreated) as error:
            raise RetriableError(str(error)) from error
        return found

    def take_marks(self, records: Records) -> tuple[Checkpoint | None, Offsets | None]:
        """Takes the bookmark and the start out of a partition's records."""
        bookmark = self._decode(records.pop(BOOKMARK_KEY, None), Checkpoint)
        return bookmark, self._decode(records.pop(START_KEY, None), dict[int, int])

    def _decode(self, value: bytes | None, kind: type[T]) -> T | None:
        try:
            return None if value is None else msgspec.json.decode(value, type=kind)
        except msgspec.DecodeError as error:
            raise FraudstreamError(
                f"topic {self.name} is of another format ({error}): use the version of "
                "fraudstream that wrote it, or score under a new --group"
            ) from error

    def message(self, partition: int, key: bytes, value: bytes | None) -> Outgoing:
        return Outgoing(self.name, key, value, partition=partition)

    def starting(self, partition: int, start: Offsets) -> Outgoing:
        return self.message(partition, START_KEY, msgspec.json.encode(dict(start)))

    def bookmarking(self, partition: int, bookmark: Checkpoint) -> Outgoing:
        return self.message(partition, BOOKMARK_KEY, msgspec.json.encode(bookmark))
