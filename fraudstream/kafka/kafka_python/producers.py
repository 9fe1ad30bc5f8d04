"""Writing with kafka-python: plainly, and in transactions."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kafka import errors

from fraudstream.deadline import close_soon, within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    TRANSACTION_SECONDS,
    Delivery,
    Offsets,
    RetriableError,
    StartOffsets,
    queue_room,
)
from fraudstream.kafka.kafka_python.connection import common_config, translated
from fraudstream.kafka.kafka_python.corrections import Producer
from fraudstream.kafka.kafka_python.reader import KafkaPythonReader
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.sizes import batch_size
from fraudstream.messages.record import MAX_MESSAGE_BYTES, Outgoing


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
    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        size_limit: int,
        headers: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        self._topic = topic
        self._headers = list(headers) or None
        self._action = f"write to topic {topic} at {settings.bootstrap}"
        self._seconds = settings.give_up_after
        self._waiting: deque[Any] = deque()
        self._contiguous = 0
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
            self._collect_answers(leaving=queue_room(values))
            for key, value in zip(keys, values, strict=True):
                self._waiting.append(self._producer.send(self._topic, value, key, self._headers))

    def flush(self) -> None:
        with translated(self._action):
            with suppress(errors.KafkaTimeoutError):
                self._producer.flush(self._seconds)
            self._collect_answers(leaving=0)

    def delivery(self) -> Delivery:
        waiting = self._waiting
        while waiting and waiting[0].succeeded():
            waiting.popleft()
            self._contiguous += 1
        failed = waiting and waiting[0].is_done
        after_failure = sum(sent.succeeded() for sent in waiting) if failed else 0
        return Delivery(self._contiguous + after_failure, self._contiguous)

    def close(self) -> None:
        close_producer(self._producer)

    def _collect_answers(self, leaving: int) -> None:
        """Take answers in the order of sending; the client's own flush() hides failures."""
        waiting = self._waiting
        while waiting and (len(waiting) > leaving or waiting[0].is_done):
            if not waiting[0].succeeded():
                waiting[0].get(self._seconds)
            waiting.popleft()
            self._contiguous += 1


class KafkaPythonProcessor(KafkaPythonReader):
    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        transactional_id: str,
        start: StartOffsets,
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
                super().__init__(settings, settings.topic, group, start, stall_seconds)
            except BaseException:
                close_producer(self._producer)
                raise

    def commit(
        self,
        messages: Sequence[Outgoing],
        offsets: Offsets,
        confirm: Callable[[], None] = lambda: None,
    ) -> None:
        producer, membership = self._producer, self._ready[1]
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
