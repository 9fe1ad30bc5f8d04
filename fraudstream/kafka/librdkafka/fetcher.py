"""Fetches given partitions with confluent-kafka, in limited memory.

The client decompresses the whole answer to a fetch at once, whatever the limit of its queue, and
zstd can shrink large messages to less than a thousandth of their size. Only small fetches keep
the memory low then. But small fetches are slow, so ordinary messages get large ones.
"""

from collections.abc import Collection, Iterable
from typing import Any

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from fraudstream.deadline import close_soon, in_background
from fraudstream.kafka.interface import Offsets
from fraudstream.kafka.sizes import POLL_BYTES, POLL_STEP

SMALL_FETCH_BYTES = 64 << 10
"""A broker still sends a larger record batch whole, but then it sends only one."""

LARGE_FETCH_BYTES = 512 << 10
"""Large messages can directly follow ordinary ones, so such a fetch must fit in memory too."""

LARGE_MESSAGE_BYTES = 16 << 10

MESSAGES_TO_SWITCH = 2000
"""How many ordinary messages must follow each other before the fetches become large."""

BYTES_TO_SWITCH = 1 << 20
"""How many bytes of large messages must follow each other before the fetches become small."""


class Fetcher:
    """Begins with small fetches. A change of size needs a new client, so it joins no group."""

    def __init__(self, config: dict[str, Any], topic: str) -> None:
        self._config = config
        self._topic = topic
        self._ordinary_count = 0
        self._large_bytes = 0
        self._paused: set[int] = set()
        self._consumer: Consumer
        self._connect(SMALL_FETCH_BYTES, {})

    def add(self, starts: Offsets) -> None:
        """Also fetch these partitions, from these offsets."""
        if starts:
            self._starts |= starts
            self._consumer.incremental_assign(
                [TopicPartition(self._topic, *at) for at in starts.items()]
            )

    def take(self, limit: int, timeout: float) -> list[Message]:
        """Up to `limit` messages or about `POLL_BYTES`. Waits only for the first one."""
        # consume() alone would hold a ready message for the whole timeout.
        first = self._consumer.poll(timeout)
        if first is None:
            return []
        messages, size = [first], len(first)
        while len(messages) < limit and size < POLL_BYTES:
            step = self._consumer.consume(min(POLL_STEP, limit - len(messages)), 0)
            messages += step
            size += sum(map(len, step))
            if len(step) < POLL_STEP:
                break
        for error in filter(None, map(Message.error, messages)):
            raise KafkaException(error)
        self._adapt(len(messages), size)
        return messages

    def positions(self) -> Offsets:
        read = self._consumer.position(self._named(self._starts))
        return {at.partition: max(at.offset, self._starts[at.partition]) for at in read}

    def pause(self, partitions: Collection[int]) -> None:
        """Pause these partitions and resume the others. The client drops what it had prefetched."""
        paused, self._paused = self._paused, set(partitions)
        if newly_paused := self._paused - paused:
            self._consumer.pause(self._named(newly_paused))
        if resumed := paused - self._paused:
            self._consumer.resume(self._named(resumed))

    def seen_ends(self) -> Offsets:
        ends = {
            at.partition: self._consumer.get_watermark_offsets(at, cached=True)[1]
            for at in self._named(self._starts)
        }
        return {partition: end for partition, end in ends.items() if end >= 0}

    def close(self) -> None:
        close_soon(self._consumer.close)

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition) for partition in partitions]

    def _connect(self, fetch_bytes: int, starts: Offsets) -> None:
        self._fetch_bytes = fetch_bytes
        self._starts: dict[int, int] = {}
        self._consumer = Consumer(
            self._config
            | {
                "queued.max.messages.kbytes": POLL_BYTES >> 10,
                "fetch.queue.backoff.ms": 5,
                "fetch.max.bytes": fetch_bytes,
                # The client demands that this is no larger. It does not limit what can be read.
                "message.max.bytes": fetch_bytes,
            }
        )
        self.add(starts)

    def _adapt(self, count: int, size: int) -> None:
        if size > count * LARGE_MESSAGE_BYTES:
            self._ordinary_count, self._large_bytes = 0, self._large_bytes + size
        else:
            self._ordinary_count, self._large_bytes = self._ordinary_count + count, 0
        if self._large_bytes >= BYTES_TO_SWITCH:
            self._switch_to(SMALL_FETCH_BYTES)
        elif self._ordinary_count >= MESSAGES_TO_SWITCH:
            self._switch_to(LARGE_FETCH_BYTES)

    def _switch_to(self, fetch_bytes: int) -> None:
        if fetch_bytes != self._fetch_bytes:
            positions, paused, self._paused = self.positions(), self._paused, set()
            in_background(self._consumer.close)
            self._connect(fetch_bytes, positions)
            self.pause(paused)
