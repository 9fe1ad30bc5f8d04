"""Writing with confluent-kafka: plainly, and in transactions."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from fraudstream.deadline import close_soon, within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    SESSION_SECONDS,
    TRANSACTION_SECONDS,
    Delivery,
    Offsets,
    StartOffsets,
    queue_room,
)
from fraudstream.kafka.librdkafka.connection import REFUSALS, common_config, failure, translated
from fraudstream.kafka.librdkafka.reader import LibrdkafkaReader
from fraudstream.kafka.librdkafka.recovery import StuckProducerCheck
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.sizes import batch_size
from fraudstream.messages.record import MAX_MESSAGE_BYTES, Outgoing

log = logging.getLogger(__name__)

PURGED = {KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT}


def producer_config(settings: KafkaSettings) -> dict[str, Any]:
    return common_config(settings) | {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "delivery.report.only.error": True,
        # Callers bound the queue themselves, so that `produce` never refuses a message.
        "queue.buffering.max.messages": 0,
        "queue.buffering.max.kbytes": 2**31 - 1,
    }


def close_producer(producer: Producer) -> None:
    close_soon(lambda: producer.purge(blocking=False))
    close_soon(producer.close)


class LibrdkafkaWriter:
    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        size_limit: int,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        self._topic = topic
        self._headers: Any = list(headers) or None
        self._action = f"write to topic {topic} at {settings.bootstrap}"
        config = producer_config(settings) | {
            "linger.ms": 2,
            "batch.size": batch_size(size_limit),
            "delivery.timeout.ms": int(settings.give_up_after * 1000),
        }
        self._producer = Producer(config)
        self._stuck_check = StuckProducerCheck(partial(Producer, config), topic)
        self._replacing = False
        self._sent = 0
        self._failed = 0
        self._first_failed = 0
        self._error: KafkaError | None = None
        self._fatal: KafkaError | None = None
        with translated(self._action):
            # Otherwise the first messages wait up to a second for the topic's metadata.
            self._producer.list_topics(topic, timeout=SESSION_SECONDS)

    def send(self, keys: Sequence[bytes], values: Sequence[bytes]) -> None:
        room = queue_room(values)
        self._serve(self._producer.poll, 0)
        self._replace_if_stuck()
        while len(self._producer) > room and self._error is None:
            self._serve(self._producer.poll, 0.05)
            self._replace_if_stuck()
        producer = self._producer
        if self._fatal or self._error:
            self.flush()
        report = partial(self._on_failure, self._sent, values)
        unsent = iter(keys)
        try:
            with translated(self._action):
                sends = map(
                    producer.produce,
                    repeat(self._topic),
                    values,
                    unsent,
                    repeat(-1),
                    repeat(report),
                    repeat(None),  # `on_delivery` is another name for the argument before it.
                    repeat(0),
                    repeat(self._headers),
                )
                deque(sends, maxlen=0)
        except FraudstreamError as error:
            self._sent += len(values) - len(list(unsent)) - 1
            self._serve(producer.poll, 0)
            if self._fatal:
                raise failure(self._action, self._fatal) from error
            raise
        self._sent += len(values)

    def flush(self) -> None:
        while self._serve(self._producer.flush, 0.1):
            if self._error is not None:
                self._producer.purge(in_flight=False)
            self._replace_if_stuck()
        if error := self._fatal or self._error:
            raise failure(self._action, error)

    def delivery(self) -> Delivery:
        self._serve(self._producer.poll, 0)
        acknowledged = max(0, self._sent - self._failed - len(self._producer))
        return Delivery(acknowledged, self._first_failed if self._failed else acknowledged)

    def close(self) -> None:
        close_producer(self._producer)

    def _replace_if_stuck(self) -> None:
        if self._error or self._fatal:
            return
        old = self._producer
        new = self._stuck_check.replacement(old, self._sent)
        if new is None:
            return
        log.warning(
            "the Kafka client did not reconnect, so a new one sends its waiting messages to topic "
            "%s; those that were on their way when the broker stopped may arrive twice",
            self._topic,
        )
        # The purge reports each waiting message, in order, and `_on_failure` sends it again.
        self._producer, self._replacing = new, True
        with translated(self._action):
            old.purge()
            old.flush()
        self._replacing = False
        close_producer(old)

    def _serve(self, call: Callable[[float], int], seconds: float) -> int:
        """Poll or flush. The client raises a fatal error once, from whichever comes next."""
        try:
            return call(seconds)
        except KafkaException as exception:
            self._fatal = exception.args[0]
            return call(seconds)

    def _on_failure(
        self, first: int, values: Sequence[bytes], error: KafkaError | None, message: Message
    ) -> None:
        if self._replacing and error is not None and error.code() in PURGED:
            report = partial(self._on_failure, first, values)
            self._producer.produce(
                self._topic, message.value(), message.key(), -1, report, headers=self._headers
            )
            return
        if self._error is None:
            self._error, self._first_failed = error, first + len(values)
        self._failed += 1
        if first < self._first_failed:
            self._first_failed = min(self._first_failed, first + values.index(message.value()))


class LibrdkafkaProcessor(LibrdkafkaReader):
    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        transactional_id: str,
        start: StartOffsets,
        size_limit: int,
        stall_seconds: int,
    ) -> None:
        self._in_use = threading.Lock()
        self._refused: FraudstreamError | None = None
        self._producer = Producer(
            producer_config(settings)
            | {
                "transactional.id": transactional_id,
                "transaction.timeout.ms": TRANSACTION_SECONDS * 1000,
                "linger.ms": 1,
                "batch.size": batch_size(size_limit),
                "message.max.bytes": MAX_MESSAGE_BYTES,
                # The next transaction often finds the last one still ending, and must ask again.
                "retry.backoff.ms": 2,
                "on_delivery": self._on_failure,
            }
        )
        with translated(f"start transactions at {settings.bootstrap}"):
            self._producer.init_transactions(TRANSACTION_SECONDS)
            for topic in (
                settings.alerts_topic,
                settings.dead_letter_topic,
                settings.statistics_topic,
            ):
                self._producer.list_topics(topic, timeout=SESSION_SECONDS)
        super().__init__(settings, settings.topic, group, start, stall_seconds)

    def commit(
        self,
        messages: Sequence[Outgoing],
        offsets: Offsets,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        producer, membership = self._producer, self._membership
        metadata = self._start.identity.metadata

        def transact() -> None:
            with self._in_use:
                try:
                    producer.begin_transaction()
                    for topic, key, value, headers, partition in messages:
                        to = -1 if partition is None else partition
                        producer.produce(topic, value, key, to, headers=list(headers) or None)
                    positions = [
                        TopicPartition(self._topic, *at, metadata) for at in offsets.items()
                    ]
                    producer.send_offsets_to_transaction(positions, membership, TRANSACTION_SECONDS)
                    confirm()
                    producer.commit_transaction(TRANSACTION_SECONDS)
                except (KafkaException, FraudstreamError):
                    with suppress(KafkaException):
                        producer.abort_transaction(2)
                    raise

        try:
            with translated("commit a transaction"):
                # Just after a broker restart, sending offsets can outlast its own timeout.
                within(TRANSACTION_SECONDS + 3, transact)
        except FraudstreamError as error:
            raise self._refused or error from None

    def close(self) -> None:
        super().close()
        # A producer that is still in use is left to its thread. The next processor fences it.
        if not self._in_use.locked():
            close_producer(self._producer)

    def _on_failure(self, error: KafkaError, message: Message) -> None:
        if error.code() in REFUSALS:
            self._refused = failure(f"write to topic {message.topic()}", error)
