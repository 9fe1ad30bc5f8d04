"""The interface on kafka-python. It also gives the plain reader that subscribers use."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from fraudstream.deadline import close_soon, within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    TRANSACTION_SECONDS,
    Delivery,
    MessageBatch,
    Offsets,
    RetriableError,
    StartOffsets,
    queue_room,
)
from fraudstream.kafka.kafka_python.connection import common_config, translated
from fraudstream.kafka.kafka_python.corrections import Consumer, Producer
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.sizes import batch_size
from fraudstream.messages.record import MAX_MESSAGE_BYTES, Outgoing, Record


def open_producer(settings: KafkaSettings, **config: Any) -> Any:
    return Producer(
        **common_config(settings),
        enable_idempotence=True,
        metrics_enabled=False,
        max_block_ms=TRANSACTION_SECONDS * 1000,
        **config,
    )


def close_producer(producer: Any) -> None:
    """With a shorter timeout than its messages have, the client would raise and stay open."""
    close_soon(lambda: producer.close(timeout=3 * TRANSACTION_SECONDS))


class KafkaPythonWriter:
    def __init__(self, settings: KafkaSettings, topic: str, size_limit: int) -> None:
        self._topic = topic
        self._action = f"write to topic {topic} at {settings.bootstrap}"
        self._seconds = settings.give_up_after
        self._waiting: deque[Any] = deque()
        self._unbroken = 0
        with translated(self._action):
            self._producer = open_producer(
                settings,
                linger_ms=2,
                batch_size=batch_size(size_limit),
                request_timeout_ms=int(min(30, self._seconds / 2) * 1000),
                delivery_timeout_ms=int(self._seconds * 1000),
            )

    def send(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        with translated(self._action):
            self._settle(leaving=queue_room(values))
            for key, value in zip(keys, values, strict=True):
                self._waiting.append(self._producer.send(self._topic, value, key))

    def flush(self) -> None:
        with translated(self._action):
            with suppress(errors.KafkaTimeoutError):
                self._producer.flush(self._seconds)
            self._settle(leaving=0)

    def delivery(self) -> Delivery:
        waiting = self._waiting
        while waiting and waiting[0].succeeded():
            waiting.popleft()
            self._unbroken += 1
        failed = waiting and waiting[0].is_done
        past_the_gap = sum(sent.succeeded() for sent in waiting) if failed else 0
        return Delivery(self._unbroken + past_the_gap, self._unbroken)

    def close(self) -> None:
        close_producer(self._producer)

    def _settle(self, leaving: int) -> None:
        """Take answers in the order of sending; the client's own flush() hides failures."""
        waiting = self._waiting
        while waiting and (len(waiting) > leaving or waiting[0].is_done):
            if not waiting[0].succeeded():
                waiting[0].get(self._seconds)
            waiting.popleft()
            self._unbroken += 1


class KafkaPythonReader(ConsumerRebalanceListener):  # type: ignore[misc]
    """Reads a topic as a member of `group`, or without one, all of it from `placement`."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        group: str | None,
        placement: StartOffsets,
        stall_seconds: int = 300,
    ) -> None:
        self._topic = topic
        self._placement = placement
        self._group = group
        # Set whole on the client's IO thread; it is `_placed` once its offsets are sought.
        self._owned: tuple[list[Any], Any] | None = None
        self._placed: tuple[list[Any], Any] = ([], None)
        self._generation = 0
        with translated(f"read topic {topic} at {settings.bootstrap}"):
            self._consumer = Consumer(
                **common_config(settings),
                group_id=group,
                isolation_level="read_committed",
                enable_auto_commit=False,
                auto_offset_reset="none",
                metrics_enabled=False,
                session_timeout_ms=SESSION_SECONDS * 1000,
                max_poll_interval_ms=stall_seconds * 1000,
                heartbeat_interval_ms=1000,
                fetch_max_bytes=8 << 20,
            )
            if group is None:
                self._owned = self._placed
                self.cover(placement.fresh)
            else:
                self._consumer.subscribe([topic], listener=self)
                # Without the partitions, a first assignment would be empty and need a second.
                within(SESSION_SECONDS, lambda: self._consumer.partitions_for_topic(topic))

    def cover(self, partitions: Iterable[int]) -> None:
        """Without a group, also read those of `partitions` that are new."""
        owned = self._placed[0]
        added = {TopicPartition(self._topic, number) for number in partitions} - set(owned)
        if added and self._group is None:
            owned.extend(added)
            self._consumer.assign(owned)
            for at in added:
                self._consumer.seek(at, self._placement.start(at.partition, None))

    def poll(self, limit: int, timeout: float) -> MessageBatch:
        with translated(f"read topic {self._topic}"):
            try:
                self._place()
                fetched = self._consumer.poll(int(timeout * 1000), limit)
                if self._consumer.is_joining:
                    return MessageBatch.unsettled(self._generation)
                positions = {
                    at.partition: self._consumer.position(at, timeout_ms=0)
                    for at in self._placed[0]
                }
            except (
                errors.NoOffsetForPartitionError,
                errors.OffsetOutOfRangeError,
                errors.IllegalStateError,
            ):
                if self._owned is self._placed:
                    raise
            except errors.CorruptRecordError as error:
                if "UnicodeDecodeError" not in str(error):
                    raise
                raise FraudstreamError(
                    f"a message on topic {self._topic} has a header name that is not UTF-8, and "
                    "kafka-python cannot read past it: score with --client librdkafka"
                ) from error
        if self._owned is not self._placed:  # What was fetched is read again once placed.
            return MessageBatch.unsettled(self._generation)
        messages = list(chain.from_iterable(fetched.values()))

        def record(index: int) -> Record:
            return Record(*RECORD_FIELDS(messages[index]))

        return MessageBatch(
            [message.value for message in messages], record, positions, self._generation
        )

    def commit_offsets(self, offsets: Offsets) -> None:
        """Commit outside any transaction. Raises `RetriableError` if the partitions were lost."""
        with translated(f"commit the offsets of group {self._group}"):
            self._consumer.commit(self._with_topic(offsets), timeout_ms=SESSION_SECONDS * 1000)

    def close(self) -> None:
        close_soon(lambda: self._consumer.close(autocommit=False, timeout_ms=2000))

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._owned = None

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        # Taken now, not at the commit, so that the broker fences work from an older generation.
        self._owned = (list(assigned), self._consumer.group_metadata())

    def _place(self) -> None:
        owned = self._owned
        if owned is None or owned is self._placed:
            return
        for at in owned[0]:
            # A dead owner's transaction must expire before its offsets can be read.
            found = self._consumer.committed(at, True, timeout_ms=3 * TRANSACTION_SECONDS * 1000)
            offset, metadata = (found.offset, found.metadata) if found else (None, None)
            self._consumer.seek(at, self._placement.start(at.partition, offset, metadata))
        self._placed = owned
        self._generation += 1

    def _with_topic(self, offsets: Offsets) -> dict[Any, Any]:
        # confluent-kafka reads past the end of metadata that does not end with a zero byte.
        metadata = f"{self._placement.identity.metadata}\0"
        return {
            TopicPartition(self._topic, partition): OffsetAndMetadata(offset, metadata)
            for partition, offset in offsets.items()
        }


RECORD_FIELDS = attrgetter("topic", "partition", "offset", "timestamp", "key", "value", "headers")


class KafkaPythonProcessor(KafkaPythonReader):
    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        transactional_id: str,
        placement: StartOffsets,
        size_limit: int,
        stall_seconds: int,
    ) -> None:
        with translated(f"start transactions at {settings.bootstrap}"):
            self._producer = open_producer(
                settings,
                transactional_id=transactional_id,
                batch_size=batch_size(size_limit),
                max_request_size=MAX_MESSAGE_BYTES,
                transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
                delivery_timeout_ms=TRANSACTION_SECONDS * 1000,
                request_timeout_ms=TRANSACTION_SECONDS * 500,
                # The next transaction often finds the last one still ending, and must ask again.
                retry_backoff_ms=10,
            )
            try:
                self._producer.init_transactions()
                super().__init__(settings, settings.topic, group, placement, stall_seconds)
            except BaseException:
                close_producer(self._producer)
                raise

    def commit(
        self,
        messages: Sequence[Outgoing],
        offsets: Offsets,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        producer, membership = self._producer, self._placed[1]
        if membership.generation_id < 0:  # The broker would take this as "do not fence me".
            raise RetriableError("the group has dropped this scorer")

        def transact() -> None:
            producer.begin_transaction()
            writes = []
            # The client fails every write of a transaction with the error of one.
            with translated(f"write to topic {' or '.join(sorted({m.topic for m in messages}))}"):
                try:
                    for topic, key, value, headers, partition in messages:
                        writes.append(producer.send(topic, value, key, list(headers), partition))
                finally:  # A send also raises because an earlier one failed, and hides the cause.
                    for write in writes:
                        write.get(TRANSACTION_SECONDS)
            producer.send_offsets_to_transaction(self._with_topic(offsets), membership)
            confirm()
            producer.commit_transaction()

        try:
            with translated("commit a transaction"):
                within(TRANSACTION_SECONDS, transact)
        except FraudstreamError:
            close_soon(producer.abort_transaction)
            raise

    def close(self) -> None:
        super().close()
        close_producer(self._producer)
