"""Reading a topic with confluent-kafka."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from fraudstream.kafka.deadline import close_soon
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    STALL_SECONDS,
    TRANSACTION_SECONDS,
    Batch,
    Headers,
    Interrupted,
    Placement,
    Record,
)
from fraudstream.kafka.librdkafka_connection import common_config, failure, translated
from fraudstream.kafka.session_timeout import longer_session_timeout
from fraudstream.kafka.sizes import POLL_BYTES, POLL_STEP
from fraudstream.settings import KafkaSettings

FETCH_BYTES = 64 << 10
"""The client decompresses the whole answer to a fetch at once, whatever the limit of its queue.

zstd can shrink messages to less than a thousandth of their size, so only a small fetch keeps the
memory low. A broker still sends a larger record batch whole, but then it sends only one.
"""


class LibrdkafkaReader:
    """Reads a topic as a member of `group`, or without one, the partitions of `placement`."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        group: str | None,
        placement: Placement,
        stall_seconds: int = STALL_SECONDS,
    ) -> None:
        self._topic = topic
        self._placement = placement
        self._generation = 0
        self._starts: dict[int, int] | None = None
        self._membership: object = None
        self._settings = settings
        self._group = group
        self._stall_seconds = stall_seconds
        self._connect(SESSION_SECONDS)
        if group is None:
            self.cover(placement.fresh)

    def _connect(self, session_seconds: int) -> None:
        self._session_seconds = session_seconds
        self._consumer = Consumer(
            common_config(self._settings)
            | {
                "group.id": self._group or "fraudstream-unused",  # The client insists on one.
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "auto.offset.reset": "error",
                "partition.assignment.strategy": "range",
                "session.timeout.ms": session_seconds * 1000,
                "max.poll.interval.ms": max(self._stall_seconds, session_seconds) * 1000,
                "heartbeat.interval.ms": 1000,
                "queued.max.messages.kbytes": 16_384,
                "fetch.max.bytes": FETCH_BYTES,
                "message.max.bytes": FETCH_BYTES,  # The client allows no more. It limits no read.
                "fetch.queue.backoff.ms": 5,
            }
        )
        if self._group is not None:
            self._consumer.subscribe([self._topic], on_assign=self._assign, on_revoke=self._revoke)

    def cover(self, partitions: Iterable[int]) -> None:
        starts = self._starts or {}
        added = {p: self._placement.start(p, None) for p in partitions if p not in starts}
        if added:
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, *at) for at in added.items()]
            )
        self._starts = starts | added

    def poll(self, limit: int, timeout: float) -> Batch:
        action = f"read topic {self._topic}"
        with translated(action):
            # consume() alone would hold a ready message for the whole timeout.
            first = self._consumer.poll(timeout)
            generation = self._generation
            messages = [] if first is None else self._take(first, limit)
            for error in filter(None, map(Message.error, messages)):
                if error.code() != KafkaError.INVALID_SESSION_TIMEOUT:
                    raise failure(action, error)
                longer = longer_session_timeout(self._session_seconds)
                close_soon(self._consumer.close)
                self._connect(longer)
                self._starts = None
                break
            if self._starts is None:
                return Batch.unsettled(generation)
            if generation != self._generation:
                raise Interrupted("the group rebalanced in the middle of a batch")
            read = self._consumer.position([TopicPartition(self._topic, p) for p in self._starts])
        positions = {at.partition: max(at.offset, self._starts[at.partition]) for at in read}
        values = list(map(Message.value, messages))
        return Batch(
            values,
            lambda index: self._record(messages[index]),
            positions,
            generation,
            lambda: cast(Iterable[int], map(Message.partition, messages)),
            lambda: read_headers(messages),
        )

    def close(self) -> None:
        close_soon(self._consumer.close)

    def _take(self, first: Message, limit: int) -> list[Message]:
        """Add the messages that are ready, up to `limit` messages or about `POLL_BYTES`."""
        messages, size = [first], len(first)
        while len(messages) < limit and size < POLL_BYTES:
            step = self._consumer.consume(min(POLL_STEP, limit - len(messages)), 0)
            messages += step
            size += sum(map(len, step))
            if len(step) < POLL_STEP:
                break
        return messages

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # A dead owner's transaction must expire before its offsets can be read.
        committed = consumer.committed(partitions, 3 * TRANSACTION_SECONDS) if partitions else []
        starts = {}
        for at in committed:
            if at.error is not None:
                raise KafkaException(at.error)
            offset = at.offset if at.offset >= 0 else None
            starts[at.partition] = self._placement.start(at.partition, offset, at.metadata)
        consumer.assign([TopicPartition(self._topic, *at) for at in starts.items()])
        # Taken now, not at the commit, so that the broker fences work from an older generation.
        self._membership = consumer.consumer_group_metadata()
        self._starts = starts
        self._generation += 1

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._starts = None

    def _record(self, message: Message) -> Record:
        return Record(
            self._topic,
            cast(int, message.partition()),
            cast(int, message.offset()),
            message.timestamp()[1],
            message.key(),
            message.value(),
            read_headers([message])[0] or [],
        )


def read_headers(messages: Sequence[Message]) -> list[Headers | None]:
    """Each message's headers. One with a header name that is not UTF-8 counts as having none."""
    found: list[Headers | None] = []
    # For such a name, the client returns with its error still set. Through `map` that is raised at
    # once; a direct call, once optimised, lets it surface on some later line.
    headers = cast(Iterator[Headers | None], map(Message.headers, messages))
    while len(found) < len(messages):
        try:
            found.extend(headers)  # Keeps those before an error, and goes on after it.
        except (UnicodeDecodeError, SystemError):
            # The client has cached a half-built list, and reading that would crash the process.
            messages[len(found)].set_headers([])
            found.append(None)
    return found
