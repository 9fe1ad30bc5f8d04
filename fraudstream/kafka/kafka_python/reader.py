"""Reading a topic with kafka-python."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from fraudstream.deadline import close_soon, within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    TRANSACTION_SECONDS,
    MessageBatch,
    Offsets,
    StartOffsets,
)
from fraudstream.kafka.kafka_python.connection import common_config, translated
from fraudstream.kafka.kafka_python.corrections import Consumer
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.messages.record import Record


class KafkaPythonReader(ConsumerRebalanceListener):  # type: ignore[misc]
    """Reads a topic as a member of `group`, or without one, all of it from `start`."""

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        group: str | None,
        start: StartOffsets,
        stall_seconds: int = 300,
    ) -> None:
        self._topic = topic
        self._start = start
        self._group = group
        # The client's IO thread sets `_owned`. It becomes `_ready` after the seek to its offsets.
        self._owned: tuple[list[Any], Any] | None = None
        self._ready: tuple[list[Any], Any] = ([], None)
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
                self._owned = self._ready
                self.add_partitions(start.fresh)
            else:
                self._consumer.subscribe([topic], listener=self)
                # Without the partitions, a first assignment would be empty and need a second.
                within(SESSION_SECONDS, lambda: self._consumer.partitions_for_topic(topic))

    def add_partitions(self, partitions: Iterable[int]) -> None:
        owned = self._ready[0]
        added = {TopicPartition(self._topic, number) for number in partitions} - set(owned)
        if added and self._group is None:
            owned.extend(added)
            self._consumer.assign(owned)
            for at in added:
                self._consumer.seek(at, self._start.start(at.partition, None))

    def pause(self, partitions: Collection[int]) -> None:
        # The client's IO thread can take the partitions away at any moment.
        with suppress(KeyError):
            self._consumer.pause(*(at for at in self._ready[0] if at.partition in partitions))
            self._consumer.resume(*(at for at in self._ready[0] if at.partition not in partitions))

    def seen_ends(self) -> Offsets:
        ends = {at.partition: self._consumer.highwater(at) for at in self._ready[0]}
        return {partition: end for partition, end in ends.items() if end is not None and end >= 0}

    def poll(self, limit: int, timeout: float) -> MessageBatch:
        with translated(f"read topic {self._topic}"):
            try:
                self._seek()
                fetched = self._consumer.poll(int(timeout * 1000), limit)
                if self._consumer.is_joining:
                    return MessageBatch.unsettled(self._generation)
                positions = {
                    at.partition: self._consumer.position(at, timeout_ms=0) for at in self._ready[0]
                }
            except (
                errors.NoOffsetForPartitionError,
                errors.OffsetOutOfRangeError,
                errors.IllegalStateError,
            ):
                if self._owned is self._ready:
                    raise
            except errors.CorruptRecordError as error:
                if "UnicodeDecodeError" not in str(error):
                    raise
                raise FraudstreamError(
                    f"a message on topic {self._topic} has a header name that is not UTF-8, and "
                    "kafka-python cannot read past it: score with --client librdkafka"
                ) from error
        if self._owned is not self._ready:  # What was fetched is read again after the seek.
            return MessageBatch.unsettled(self._generation)
        messages = list(chain.from_iterable(fetched.values()))

        def record(index: int) -> Record:
            return Record(*RECORD_FIELDS(messages[index]))

        return MessageBatch(
            [message.value for message in messages], record, positions, self._generation
        )

    def commit_offsets(self, offsets: Offsets) -> None:
        with translated(f"commit the offsets of group {self._group}"):
            self._consumer.commit(self._with_topic(offsets), timeout_ms=SESSION_SECONDS * 1000)

    def close(self) -> None:
        close_soon(lambda: self._consumer.close(autocommit=False, timeout_ms=2000))

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self._owned = None

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        # Taken now, not at the commit, so that the broker fences work from an older generation.
        self._owned = (list(assigned), self._consumer.group_metadata())

    def _seek(self) -> None:
        owned = self._owned
        if owned is None or owned is self._ready:
            return
        for at in owned[0]:
            # A dead owner's transaction must expire before its offsets can be read.
            found = self._consumer.committed(at, True, timeout_ms=3 * TRANSACTION_SECONDS * 1000)
            offset, metadata = (found.offset, found.metadata) if found else (None, None)
            self._consumer.seek(at, self._start.start(at.partition, offset, metadata))
        self._ready = owned
        self.pause(())  # The client itself keeps a partition paused if this member keeps it.
        self._generation += 1

    def _with_topic(self, offsets: Offsets) -> dict[Any, Any]:
        # confluent-kafka reads past the end of metadata that does not end with a zero byte.
        metadata = f"{self._start.identity.metadata}\0"
        return {
            TopicPartition(self._topic, partition): OffsetAndMetadata(offset, metadata)
            for partition, offset in offsets.items()
        }


RECORD_FIELDS = attrgetter("topic", "partition", "offset", "timestamp", "key", "value", "headers")
