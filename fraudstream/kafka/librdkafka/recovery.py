"""Finds a producer that will never connect again.

A broker that is shutting down can answer a metadata request with an empty list of brokers. If the
connection closes at the same moment, librdkafka 2.16 forgets every broker and never goes back to
the bootstrap servers. It reports no error, and no setting prevents this.
"""

import time
from collections.abc import Callable

from confluent_kafka import KafkaException, Producer

RECONNECT_SECONDS = 10.0
"""A working producer reaches a running cluster within this time."""


class StuckProducerCheck:
    def __init__(self, new_producer: Callable[[], Producer], topic: str) -> None:
        self._new_producer = new_producer
        self._topic = topic
        self._finished = 0
        self._progress_at = time.monotonic()

    def replacement(self, producer: Producer, sent: int) -> Producer | None:
        """A new producer, if it reaches the cluster while `producer` still cannot.

        `sent` counts all messages so far. Blocks only when none has been answered for a while.
        """
        waiting = len(producer)
        if not waiting or sent - waiting > self._finished:
            self._finished, self._progress_at = sent - waiting, time.monotonic()
        if time.monotonic() - self._progress_at < RECONNECT_SECONDS:
            return None
        new = self._new_producer()
        cluster_is_up = self._reaches_cluster(new, RECONNECT_SECONDS / 2)
        stuck = cluster_is_up and not self._reaches_cluster(producer, RECONNECT_SECONDS)
        self._progress_at = time.monotonic()
        if stuck:
            return new
        new.close()
        return None

    def _reaches_cluster(self, producer: Producer, seconds: float) -> bool:
        try:
            return bool(producer.list_topics(self._topic, timeout=seconds).brokers)
        except KafkaException:
            return False
