"""The compacted topic that holds a group's history: blocks of events, and checkpoints.

The records about partition `p` of the transactions go to partition `p` of this topic, modulo its
partition count. So it need not grow when the transactions topic does.
"""

import hashlib
import re
from collections.abc import Callable
from typing import Literal, TypeVar

import msgspec

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import OffsetsGone, RetriableError, TopicRecreated
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT
from fraudstream.kafka.topics import state_topic
from fraudstream.messages.record import Outgoing

READ_LIMIT = 10_000
CHECKPOINT_KEY = b"bookmark"
START_KEY = b"start"
"""For every partition, the offset before which messages are only history."""
FILE_KEY = b"history-file"
NEW_GROUP = "score under a new --group, with --history FILE or --start TIME"

T = TypeVar("T")
Records = dict[bytes, bytes]


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """Says how far the records about one partition of the transactions go, and what they hold."""

    format_version: Literal[1, 2] = 2
    position: int
    """The group's committed offset."""
    history: str | None = None
    """Describes the records of format 1, if the partition has had any."""
    time: str | None = None
    """The name of the time column."""
    slots: tuple[str, ...] = ()
    """The values that are kept of each new transaction."""
    expired: dict[int, float] = {}
    """For each run, the event time up to which blocks were deleted."""
    adopted: int = 0
    """The replay whose history the live feed has taken over."""
    outcomes_topic_id: str = ""
    outcomes: dict[int, int] = {}
    """In partition 0 only: the offsets up to which bad outcomes have become dead letters."""


class LoadedFile(msgspec.Struct, frozen=True, kw_only=True):
    """It is written after the last block of a `--history` file."""

    format_version: Literal[1] = 1
    rows: int
    until: float
    """The time of the file's latest transaction."""


def topic_name(topic: str, group: str) -> str:
    """
    >>> topic_name("transactions", "live"), topic_name("t", "a b")
    ('transactions-history-live', 't-history-a-b-6fe5173e')
    """
    name = f"{topic}-history-{group}"
    legal = re.sub(r"[^a-zA-Z0-9._-]", "-", name)[:240]
    return name if legal == name else f"{legal}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def checkpoint_key(partition: int, state_partitions: int) -> bytes:
    """
    >>> checkpoint_key(1, 3), checkpoint_key(4, 3)
    (b'bookmark', b'bookmark:4')
    """
    return CHECKPOINT_KEY + (b"" if partition < state_partitions else b":%d" % partition)


def take_json(records: Records, key: bytes, kind: type[T]) -> T | None:
    """Take a record out, and decode it."""
    try:
        return msgspec.json.decode(records.pop(key), type=kind) if key in records else None
    except msgspec.DecodeError as error:
        raise FraudstreamError(
            f"the stored history is of another format ({error}): use the version of "
            "fraudstream that wrote it, or score under a new --group"
        ) from error


class StateTopic:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster = cluster
        source = cluster.settings.topic
        self.name = topic_name(source, group)
        cluster.require_topic(state_topic(self.name, cluster.partition_count(source)))
        self.partitions = cluster.partition_count(self.name)
        self.size_limit = cluster.size_limit(self.name) or CAUTIOUS_TOPIC_LIMIT
        self._id = cluster.topic_id(self.name)

    def require_same(self) -> None:
        if self._cluster.topic_id(self.name) != self._id:
            raise FraudstreamError(
                f"topic {self.name} was deleted and created again, so the group's stored history "
                f"is lost: {NEW_GROUP}"
            )

    def read(self, on_batch: Callable[[], None]) -> list[Records]:
        """For each partition the last value of each key, once every open transaction has ended."""
        self.require_same()
        cluster = self._cluster
        found: list[Records] = [{} for _ in range(self.partitions)]
        if not any((ends := cluster.offsets(self.name, "latest", settled=False)).values()):
            return found
        try:
            with open_topic(cluster, self.name, client=cluster.settings.client) as reader:
                # Compaction may meanwhile remove a record that another scorer has just replaced.
                # The second pass finds the replacement.
                for _ in range(2):
                    for batch in reader.read_to(ends, READ_LIMIT):
                        for _, partition, _, _, key, value, _ in batch.records():
                            if value is None:
                                found[partition].pop(key or b"", None)
                            else:
                                found[partition][key or b""] = value
                        on_batch()
                    ends = cluster.offsets(self.name, "latest")
        except (OffsetsGone, TopicRecreated) as error:
            raise RetriableError(str(error)) from error
        return found

    def message(self, partition: int, key: bytes, value: bytes | None) -> Outgoing:
        """A record about a partition of the transactions."""
        return Outgoing(self.name, key, value, partition=partition % self.partitions)
