"""What fraudstream needs from a Kafka client. One test suite checks both clients against it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from fraudstream.errors import FraudstreamError
from fraudstream.messages.record import Headers, Outgoing, Record

SESSION_SECONDS = 10
"""How long a silent group member keeps its partitions, unless the cluster demands longer."""

TRANSACTION_SECONDS = 10
"""How long a dead scorer's open transaction may hold back `read_committed` readers."""

STALL_SECONDS = 60
"""How long a scorer that is alive but does not poll may hold up a rebalance."""

METADATA_SECONDS = 10
"""How soon a client notices new partitions."""

Offsets = Mapping[int, int]
"""The offset to read next, for each partition."""

Commits = Mapping[int, tuple[int, str | None]]
"""A group's committed offset and its metadata, for each partition."""


class RetriableError(FraudstreamError):
    """This client is no longer usable, but a new one may continue from the committed offsets."""


class OffsetsGone(FraudstreamError):
    """The topic no longer holds the offset that was to be read next."""


class TopicRecreated(FraudstreamError):
    """The topic was deleted and created again, so offsets from before mean nothing in it."""


class TopicIdentity(NamedTuple):
    """Tells a topic from an earlier one of the same name. It is committed with every offset."""

    cluster_id: str = ""
    topic_id: str = ""
    """Empty if the cluster gives its topics no ids."""

    @property
    def metadata(self) -> str:
        """The text to commit with an offset, in version 1 of its format."""
        return f"fraudstream:1:{self.cluster_id}:{self.topic_id}" if self.topic_id else ""

    def own_offsets(self, commits: Commits) -> Offsets:
        return {p: offset for p, (offset, metadata) in commits.items() if self.owns(metadata)}

    def owns(self, metadata: str | None) -> bool:
        """Whether an offset that was committed with `metadata` is an offset of this topic.

        An offset that names no topic is valid. So is one that a mirroring tool has brought from
        another cluster, where the same messages have another topic id.

        >>> texts = "fraudstream:1:here:new", "fraudstream:1:here:old", "fraudstream:1:far:old", ""
        >>> [TopicIdentity("here", "new").owns(text) for text in texts]
        [True, False, True, True]
        """
        text = (metadata or "").rstrip("\0")  # Both clients end it with a zero byte.
        _, same_cluster, topic_id = text.partition(f"fraudstream:1:{self.cluster_id}:")
        return not (same_cluster and self.topic_id) or topic_id == self.topic_id


Places = tuple[Iterable[int], Iterable[int], Iterable[int]]
"""The partitions, the offsets and the timestamps in milliseconds of some messages."""


@dataclass(frozen=True)
class MessageBatch:
    """What one poll returned.

    `record(i)` is the whole message of `values[i]`, made only on request. `positions` covers
    every partition that the reader owns, transaction markers included, and is `None` while the
    group is rebalancing. When `generation` differs from that of the batch before, reading began
    again at the committed offsets.
    """

    values: Sequence[bytes | None]
    record: Callable[[int], Record]
    positions: Offsets | None
    generation: int
    quick_places: Callable[[], Places] | None = None
    quick_headers: Callable[[], Sequence[Headers | None]] | None = None

    def records(self) -> Iterator[Record]:
        return map(self.record, range(len(self.values)))

    def places(self) -> Places:
        if self.quick_places is not None:
            return self.quick_places()
        records = list(self.records())
        return (
            (record.partition for record in records),
            (record.offset for record in records),
            (record.timestamp_ms for record in records),
        )

    def headers(self) -> Sequence[Headers | None]:
        """The headers of each message. One without headers gives `None` or an empty sequence."""
        if self.quick_headers is None:
            return [record.headers for record in self.records()]
        return self.quick_headers()

    def only(self, indexes: Sequence[int]) -> "MessageBatch":
        values = [self.values[index] for index in indexes]
        return MessageBatch(
            values, lambda at: self.record(indexes[at]), self.positions, self.generation
        )

    @classmethod
    def unsettled(cls, generation: int) -> "MessageBatch":
        nothing: list[Record] = []
        return cls([], nothing.__getitem__, None, generation)


@dataclass(frozen=True)
class StartOffsets:
    """Where a reader begins in each partition that it is given."""

    fresh: Offsets = field(default_factory=dict)
    """Where to start in a partition that has no valid committed offset."""
    moved: Mapping[tuple[int, int], int] = field(default_factory=dict)
    """For a partition and a committed offset that was deleted, the offset to read instead."""
    identity: TopicIdentity = field(default_factory=TopicIdentity)
    new_group: bool = True
    """Whether the group has no valid offset in any partition."""

    def start(self, partition: int, committed: int | None, metadata: str | None = None) -> int:
        """The offset to read first, given what the group has committed for the partition."""
        if committed is None or not self.identity.owns(metadata):
            return self.fresh.get(partition, 0)
        return self.moved.get((partition, committed), committed)


class Delivery(NamedTuple):
    """How far the broker has acknowledged a writer's messages."""

    acknowledged: int
    contiguous: int
    """How many, from the first one sent, are acknowledged with no gap. Exact after a flush."""


class Reader(Protocol):
    def poll(self, limit: int, timeout: float) -> MessageBatch:
        """Wait up to `timeout` seconds for one committed message, and no longer for more.

        Returns at most `limit` messages, and fewer if they are large (see `sizes.POLL_BYTES`).
        Raises `RetriableError` or `OffsetsGone`.
        """

    def add_partitions(self, partitions: Iterable[int]) -> None:
        """Also read those of `partitions` that are new. In a group, this does nothing."""

    def pause(self, partitions: Collection[int]) -> None:
        """Stop reading these partitions, and go on reading all others, until the next rebalance."""

    def seen_ends(self) -> Offsets:
        """The end offsets that came with the latest fetches. This asks the broker nothing.

        They count open transactions too. A partition that was not yet fetched is left out.
        """

    def close(self) -> None:
        """Leave the group and commit nothing. Returns within seconds, even without a broker."""


class Subscriber(Reader, Protocol):
    def commit_offsets(self, offsets: Offsets) -> None:
        """Commit outside any transaction. Raises `RetriableError` if the partitions were lost."""


class TransactionalProcessor(Reader, Protocol):
    """A group member that writes its results and its offsets in one transaction."""

    def commit(
        self,
        messages: Sequence[Outgoing],
        offsets: Offsets,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        """Commit both or neither, as the owner of the last batch's partitions.

        After `RetriableError` either may have happened. A new processor with the same
        transactional id settles which.
        `confirm` is called just before the commit, and raises to abort it.
        """


class Writer(Protocol):
    """An idempotent producer of keyed messages to one topic, with a bounded queue."""

    def send(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        """Queue the messages, waiting for room. Raises once an earlier one has failed."""

    def flush(self) -> None:
        """Wait until every message is acknowledged or has failed. Raises if one has failed."""

    def delivery(self) -> Delivery: ...

    def close(self) -> None: ...


def queue_room(values: Sequence[bytes]) -> int:
    """How many messages like these a writer may hold unacknowledged: about 4 MB of them."""
    return min(20_000, 4_000_000 // (len(values[0]) + 1))
