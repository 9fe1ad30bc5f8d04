"""Sends each dead letter back to its source topic at most once, for the group that refused it."""

import logging
import threading
import uuid
from collections.abc import Collection
from contextlib import closing

from fraudstream.kafka.clients import open_processor
from fraudstream.kafka.interface import MessageBatch, RetriableError, TransactionalProcessor
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.reading import POLL_SECONDS, TopicReader
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT, stored_size
from fraudstream.kafka.start_offsets import start_offsets
from fraudstream.messages.dead_letter import DeadLetterHeaders, read_headers
from fraudstream.messages.record import Outgoing, Record
from fraudstream_consumer.dead_letters.originals import original
from fraudstream_consumer.dead_letters.reader import DeadLetterReader
from fraudstream_consumer.dead_letters.retry_headers import UNSCORED, retry_header

log = logging.getLogger(__name__)

POLL_LIMIT = 500
"""How many dead letters one transaction resends at most."""

HEADER_FRAMING = 8
"""Bytes, at most, that Kafka adds to the name and value of a header."""


class Duplicates:
    """Finds the letters of version 0.1.0 that stand for the same message.

    They name no group, so one resend reaches all the groups that wrote them.
    """

    def __init__(self) -> None:
        self._resent_by: dict[int, tuple[int, int]] = {}
        """For each message, the partition and offset of the one letter that resends it."""

    def claim(self, record: Record, headers: DeadLetterHeaders) -> bool:
        """Whether this letter is the one to resend its message: the first that asks is."""
        if headers.group is not None:
            return True
        # The value counts too, as a topic that was created again uses the same offsets.
        message = hash((headers.source, record.value))
        place = record.partition, record.offset
        return self._resent_by.setdefault(message, place) == place


class Retry:
    """A resend commits in one transaction with the offset that marks its letter as retried."""

    def __init__(self, reader: DeadLetterReader, stop: threading.Event) -> None:
        self._reader = reader
        self._stop = stop
        self._limits: dict[str, int | None] = {}
        self._partitions: dict[str, int] = {}
        self._duplicates = Duplicates()
        self.resent = 0
        self.given_up = 0

    def run(self, causes: Collection[str]) -> None:
        """Retry the waiting letters that have one of `causes`, or all if there is none."""
        cluster, waiting = self._reader.cluster, set()
        for letter in self._reader.letters(()):
            if self._stop.is_set():
                return
            if letter.retried:
                self._duplicates.claim(letter.record, letter.headers)
            elif not causes or letter.headers.cause in causes:
                waiting.add((letter.headers.cause, letter.headers.source_topic))
        self._limits = {topic: cluster.size_limit(topic) for _, topic in waiting}
        self._partitions = {topic: cluster.partition_count(topic) for topic in self._limits}
        with closing(LagMonitor(cluster, self._reader.topic, None)) as lag_monitor:
            for cause in sorted({cause for cause, _ in waiting}):
                self._retry(cause, lag_monitor)

    def _retry(self, cause: str, lag_monitor: LagMonitor) -> None:
        reader, group = self._reader, self._reader.group_of(cause)
        settings = reader.cluster.settings
        # A scorer's processor reads the transactions topic. This one writes to it instead.
        backwards = settings.model_copy(
            update={"topic": reader.topic}
            | dict.fromkeys(("alerts_topic", "dead_letter_topic"), next(iter(self._limits)))
        )
        limit = min(limit or CAUTIOUS_TOPIC_LIMIT for limit in self._limits.values())
        transactional_id = f"{group}-{uuid.uuid4().hex}"
        while not self._stop.is_set():
            try:
                start = start_offsets(
                    reader.cluster, reader.topic, group, "earliest", skip_deleted=True, quiet=True
                )
                processor = open_processor(backwards, group, transactional_id, start, limit)
                with closing(processor):
                    for batch in TopicReader(processor, lag_monitor).read_to(
                        reader.ends, POLL_LIMIT
                    ):
                        if self._stop.is_set():
                            return
                        self._resend(processor, batch, cause)
                return
            except RetriableError as error:
                lag_monitor.failed(error)
                self._stop.wait(POLL_SECONDS)

    def _resend(self, processor: TransactionalProcessor, batch: MessageBatch, cause: str) -> None:
        records = list(filter(self._reader.holds, batch.records()))
        messages: list[Outgoing | None] = []
        offsets = {}
        for record in records:
            offsets[record.partition] = record.offset + 1
            headers = read_headers(record)
            truncated = False
            if headers and headers.cause == cause and self._duplicates.claim(record, headers):
                messages.append(self._message(record, headers))
                truncated = headers.truncated_from is not None
            if truncated or record is records[-1]:  # Originals are large: hold one at a time.
                sendable = list(filter(None, messages))
                processor.commit(sendable, offsets)
                self.resent += len(sendable)
                self.given_up += len(messages) - len(sendable)
                messages.clear()

    def _message(self, letter: Record, headers: DeadLetterHeaders) -> Outgoing | None:
        message = original(self._reader.cluster, letter, headers)
        limit = self._limits.get(headers.source_topic) or DEFAULT_TOPIC_LIMIT
        added = [retry_header(headers, self._reader.topic)]
        added += [UNSCORED] if headers.cause == "no-score" else []
        added_size = sum(len(name) + len(value) + HEADER_FRAMING for name, value in added)
        if message is None:
            problem = "its letter was cut short, and the original is gone"
        elif stored_size(message.key, message.value) + added_size > limit:
            problem = f"it is over the topic's max.message.bytes of {limit:,}"
        else:
            # The producer may have chosen the partition itself.
            exists = headers.source_partition < self._partitions[message.topic]
            partition = headers.source_partition if exists else None
            return message._replace(headers=added, partition=partition)
        log.warning("cannot resend the message from %s: %s", headers.source, problem)
        return None
