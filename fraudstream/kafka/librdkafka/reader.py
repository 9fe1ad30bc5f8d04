"""Reading a topic with confluent-kafka."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from fraudstream.deadline import close_soon
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    STALL_SECONDS,
    TRANSACTION_SECONDS,
    MessageBatch,
    Offsets,
    Places,
    StartOffsets,
)
from fraudstream.kafka.librdkafka.connection import common_config, translated
from fraudstream.kafka.librdkafka.fetcher import Fetcher
from fraudstream.kafka.session_timeout import longer_session_timeout
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.messages.record import Headers, Record


class LibrdkafkaReader:
    """Reads a topic as a member of `group`, or without one, the partitions of `start`.

    One client is the member of the group and fetches nothing. A `Fetcher` reads its partitions.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        group: str | None,
        start: StartOffsets,
        stall_seconds: int = STALL_SECONDS,
    ) -> None:
        self._topic = topic
        self._start = start
        self._stall_seconds = stall_seconds
        self._generation = 0
        self._membership: object = None
        self._member: Consumer | None = None
        self._fetcher: Fetcher | None = None
        self._config = common_config(settings) | {
            "group.id": group or "fraudstream-unused",  # The client insists on one.
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
        }
        if group is None:
            self._fetcher = Fetcher(self._config, topic)
            self.add_partitions(start.fresh)
        else:
            self._join(SESSION_SECONDS)

    def add_partitions(self, partitions: Iterable[int]) -> None:
        if self._member is None and self._fetcher is not None:
            new = set(partitions) - self._fetcher.positions().keys()
            self._fetcher.add({p: self._start.start(p, None) for p in new})

    def pause(self, partitions: Collection[int]) -> None:
        if self._fetcher is not None:
            self._fetcher.pause(partitions)

    def seen_ends(self) -> Offsets:
        return self._fetcher.seen_ends() if self._fetcher else {}

    def poll(self, limit: int, timeout: float) -> MessageBatch:
        with translated(f"read topic {self._topic}"):
            self._follow_group(timeout if self._fetcher is None else 0)
            if self._fetcher is None:
                return MessageBatch.unsettled(self._generation)
            messages = self._fetcher.take(limit, timeout)
            positions = self._fetcher.positions()
        values = list(map(Message.value, messages))
        return MessageBatch(
            values,
            lambda index: self._record(messages[index]),
            positions,
            self._generation,
            lambda: read_places(messages),
            lambda: read_headers(messages),
        )

    def close(self) -> None:
        if self._member is not None:
            close_soon(self._member.close)
        self._stop_fetching()

    def _join(self, session_seconds: int) -> None:
        self._session_seconds = session_seconds
        self._member = Consumer(
            self._config
            | {
                "partition.assignment.strategy": "range",
                "session.timeout.ms": session_seconds * 1000,
                "max.poll.interval.ms": max(self._stall_seconds, session_seconds) * 1000,
                "heartbeat.interval.ms": 1000,
            }
        )
        self._member.subscribe([self._topic], on_assign=self._assign, on_revoke=self._revoke)

    def _follow_group(self, timeout: float) -> None:
        """Let the member run its rebalance callbacks. It returns nothing but errors."""
        if self._member is None:
            return
        event = self._member.poll(timeout)
        if event is None or (error := event.error()) is None:
            return
        if error.code() != KafkaError.INVALID_SESSION_TIMEOUT:
            raise KafkaException(error)
        longer = longer_session_timeout(self._session_seconds)
        close_soon(self._member.close)
        self._join(longer)

    def _stop_fetching(self) -> None:
        fetcher, self._fetcher = self._fetcher, None
        if fetcher is not None:
            fetcher.close()

    def _assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # Errors are translated here, because the client damages its own when they leave a callback.
        with translated(f"read the group's offsets of topic {self._topic}"):
            starts = self._starts(consumer, partitions) if partitions else {}
            consumer.assign([])
            # Taken now, not at the commit, so that the broker fences work from an older generation.
            self._membership = consumer.consumer_group_metadata()
            self._fetcher = Fetcher(self._config, self._topic)
            self._fetcher.add(starts)
        self._generation += 1

    def _starts(self, consumer: Consumer, partitions: list[TopicPartition]) -> Offsets:
        starts = {}
        # A dead owner's transaction must expire before its offsets can be read.
        for at in consumer.committed(partitions, 3 * TRANSACTION_SECONDS):
            if at.error is not None:
                raise KafkaException(at.error)
            offset = at.offset if at.offset >= 0 else None
            starts[at.partition] = self._start.start(at.partition, offset, at.metadata)
        return starts

    def _revoke(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._stop_fetching()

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


def read_places(messages: Sequence[Message]) -> Places:
    timestamps = map(itemgetter(1), map(Message.timestamp, messages))
    places = map(Message.partition, messages), map(Message.offset, messages), timestamps
    return cast(Places, places)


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
