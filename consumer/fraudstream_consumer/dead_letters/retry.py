"""Sends dead letters back to their source topic, each once at most, for its own group."""

import logging
import threading
import uuid
from collections.abc import Collection
from contextlib import closing

from fraudstream.kafka.clients import open_processor
from fraudstream.kafka.interface import MessageBatch, RetriableError, TransactionalProcessor
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT, stored_size
from fraudstream.messages.dead_letter import DeadLetterHeaders, read_headers
from fraudstream.messages.record import Outgoing, Record
from fraudstream_consumer.dead_letters.originals import original
from fraudstream_consumer.dead_letters.reader import POLL_SECONDS, DeadLetterReader
from fraudstream_consumer.dead_letters.retry_headers import retry_header

log = logging.getLogger(__name__)

HEADER_FRAMING = 8
"""Bytes, at most, that Kafka adds to the name and value of the retry header."""


class Duplicates:
    """Finds the letters of version 0.1.0 that stand for the same message.

    They name no group, so one resend reaches all the groups that wrote them.
    """

    def __init__(self) -> None:
        self._resent_by: dict[int, tuple[int, int]] = {}
        """For each message, the partition and offset of the one letter that resends it."""

    def claim(self, record: Record, envelope: DeadLetterHeaders) -> bool:
        """Whether this letter is the one to resend its message: the first that asks is."""
        if envelope.group is not None:
            return True
        # The value counts too, as a topic that was created again uses the same offsets.
        message = hash((envelope.source, record.value))
        place = record.partition, record.offset
        return self._resent_by.setdefault(message, place) == place


class Retry:
    """A resend commits in one transaction with the offset that marks its letter as retried."""

    def __init__(self, box: DeadLetterReader, stop: threading.Event) -> None:
        self._box = box
        self._stop = stop
        self._limits: dict[str, int | None] = {}
        self._partitions: dict[str, int] = {}
        self._duplicates = Duplicates()
        self.resent = 0
        self.given_up = 0

    def run(self, causes: Collection[str]) -> None:
        """Retry the waiting letters that have one of `causes`, or all if there is none."""
        cluster, waiting = self._box.cluster, set()
        for letter in self._box.letters(()):
            if self._stop.is_set():
                return
            if letter.retried:
                self._duplicates.claim(letter.record, letter.envelope)
            elif not causes or letter.envelope.cause in causes:
                waiting.add((letter.envelope.cause, letter.envelope.source_topic))
        self._limits = {topic: cluster.size_limit(topic) for _, topic in waiting}
        self._partitions = {topic: cluster.partition_count(topic) for topic in self._limits}
        with closing(LagMonitor(cluster, self._box.topic, None)) as watch:
            for cause in sorted({cause for cause, _ in waiting}):
                self._retry(cause, watch)

    def _retry(self, cause: str, watch: LagMonitor) -> None:
        box, group = self._box, self._box.group_of(cause)
        settings = box.cluster.settings
        # A pipe reads the transactions topic and writes to the other two. This one runs backwards.
        backwards = settings.model_copy(
            update={"topic": box.topic}
            | dict.fromkeys(("alerts_topic", "dead_letter_topic"), next(iter(self._limits)))
        )
        limit = min(limit or CAUTIOUS_TOPIC_LIMIT for limit in self._limits.values())
        transactional_id = f"{group}-{uuid.uuid4().hex}"
        while not self._stop.is_set():
            try:
                placement = box.cluster.placement(box.topic, group, "earliest", skip_deleted=True)
                pipe = open_processor(backwards, group, transactional_id, placement, limit)
                with closing(pipe):
                    for batch in box.batches(pipe, watch):
                        if self._stop.is_set():
                            return
                        self._resend(pipe, batch, cause)
                return
            except RetriableError as error:
                watch.failed(error)
                self._stop.wait(POLL_SECONDS)

    def _resend(self, pipe: TransactionalProcessor, batch: MessageBatch, cause: str) -> None:
        records = list(filter(self._box.holds, batch.records()))
        messages: list[Outgoing | None] = []
        offsets = {}
        for record in records:
            offsets[record.partition] = record.offset + 1
            envelope = read_headers(record)
            was_cut = False
            if envelope and envelope.cause == cause and self._duplicates.claim(record, envelope):
                messages.append(self._message(record, envelope))
                was_cut = envelope.truncated_from is not None
            if was_cut or record is records[-1]:  # Originals are large: hold one at a time.
                sendable = list(filter(None, messages))
                pipe.commit(sendable, offsets)
                self.resent += len(sendable)
                self.given_up += len(messages) - len(sendable)
                messages.clear()

    def _message(self, letter: Record, envelope: DeadLetterHeaders) -> Outgoing | None:
        message = original(self._box.cluster, letter, envelope)
        limit = self._limits.get(envelope.source_topic) or DEFAULT_TOPIC_LIMIT
        header = retry_header(envelope, self._box.topic)
        if message is None:
            problem = "its letter was cut short, and the original is gone"
        elif (
            stored_size(message.key, message.value) + sum(map(len, header)) + HEADER_FRAMING > limit
        ):
            problem = f"it is over the topic's max.message.bytes of {limit:,}"
        else:
            # A card's history is kept with its partition, which the producer may have chosen.
            exists = envelope.source_partition < self._partitions[message.topic]
            partition = envelope.source_partition if exists else None
            return message._replace(headers=[header], partition=partition)
        log.warning("cannot resend the message from %s: %s", envelope.source, problem)
        return None
