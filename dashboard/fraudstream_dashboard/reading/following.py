"""Keeps reading a topic, and keeps asking for the lag, through whatever happens to Kafka."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from fraudstream.batch.card_numbers import mask_cards
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    OffsetsGone,
    RetriableError,
    TopicIdentity,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import POLL_LIMIT, open_topic
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.state.store import DashboardStore

log = logging.getLogger(__name__)

CHECK_SECONDS = 1
UNREACHABLE_SECONDS = 8


def describe_failure(error: Exception, subject: str) -> str:
    """The text of a Kafka client's own exceptions is left to the log.

    >>> describe_failure(RetriableError("KafkaTimeoutError: Node 1"), "topic t")
    'Kafka did not answer a request for topic t'
    """
    if isinstance(error, RetriableError):
        return f"Kafka did not answer a request for {subject}"
    if isinstance(error, OffsetsGone):
        return f"Kafka no longer has the next messages of {subject}"
    if isinstance(error, FraudstreamError):
        return str(error)
    return f"reading {subject} failed, and the dashboard's log says why"


class RetryingTask(ABC):
    """Work that has its own connection, and that starts again after any failure."""

    def __init__(self, settings: KafkaSettings, subject: str) -> None:
        self._settings = settings
        self._subject = subject
        self.error: str | None = None
        """Why the last attempt failed, in words for the page."""

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(Cluster(self._settings)) as cluster:
                    self._work(cluster, stop)
            except Exception as error:  # A thread that died would leave a page that looks fine.
                self._failed(error)
            stop.wait(CHECK_SECONDS)

    def _failed(self, error: Exception) -> None:
        text = describe_failure(error, self._subject)
        if text != self.error and not isinstance(error, FraudstreamError):
            log.error("cannot read %s: %s", self._subject, mask_cards(repr(error)))
        self.error = text

    @abstractmethod
    def _work(self, cluster: Cluster, stop: threading.Event) -> None: ...


class TopicFollower(RetryingTask):
    """Passes each message to `take` once.

    It starts with the last `offsets` messages of a partition, or the last `seconds` if more.
    It calls `forget` when the topic is deleted, or replaced by a new one of the same name.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        take: Callable[[MessageBatch], int],
        forget: Callable[[], None],
        offsets: int,
        seconds: float = 0,
    ) -> None:
        super().__init__(settings, f"topic {topic}")
        self._forget = forget
        self._identity: TopicIdentity | None = None
        self._topic = topic
        self._take = take
        self._offsets = offsets
        self._seconds = seconds
        self._positions: Offsets = {}
        self._ends: Offsets | None = None
        self._unreadable = 0
        self._incomplete = False

    def view(self) -> dict[str, Any]:
        """`unread` is `None` until Kafka has answered; `incomplete` if the start was not read."""
        ends, positions = self._ends, self._positions
        unread = [max(0, end - positions.get(p, 0)) for p, end in (ends or {}).items()]
        return {
            "topic": self._topic,
            "exists": bool(ends),
            "unread": None if ends is None else sum(unread),
            "unreadable": self._unreadable,
            "incomplete": self._incomplete,
            "error": self.error,
        }

    def has_read(self, topic_id: str, ends: Offsets) -> bool:
        identity, positions = self._identity, self._positions
        is_same = identity is not None and identity.topic_id == topic_id
        return is_same and all(positions.get(p, 0) >= end for p, end in ends.items())

    def _work(self, cluster: Cluster, stop: threading.Event) -> None:
        while not cluster.has_topic(self._topic):
            self._start_over(None)
            self._ends, self.error = {}, None
            if stop.wait(CHECK_SECONDS):
                return
        ends = cluster.offsets(self._topic, "latest", settled=False)
        # On a cluster that gives its topics no ids, only lower offsets reveal a new topic.
        has_shrunk = any(at > ends.get(p, 0) for p, at in self._positions.items())
        if (identity := cluster.identity(self._topic)) != self._identity or has_shrunk:
            self._start_over(identity)
        self._positions = self._starts(cluster, ends)
        topic, client, next_check = self._topic, self._settings.client, 0.0
        with open_topic(cluster, topic, self._positions, client=client) as reader:
            try:
                for batch in reader.follow(stop.is_set):
                    self._unreadable += self._take(batch)
                    self._positions = reader.positions
                    if time.monotonic() > next_check:
                        if not cluster.has_topic(topic):
                            return
                        topic_id, ends = cluster.end(topic)
                        if topic_id != identity.topic_id:
                            return
                        self._ends, self.error = ends, None
                        next_check = time.monotonic() + CHECK_SECONDS
                    if len(batch.values) < POLL_LIMIT:  # Fewer and larger batches cost less.
                        stop.wait(0.02)
            except TopicRecreated:
                self._start_over(None)

    def _start_over(self, identity: TopicIdentity | None) -> None:
        if self._identity is not None:
            self._forget()
            self._ends = None
        self._identity, self._positions = identity, {}
        self._unreadable, self._incomplete = 0, False

    def _starts(self, cluster: Cluster, ends: Offsets) -> Offsets:
        """Where reading left off, if the topic still holds that place."""
        firsts = cluster.offsets(self._topic, "earliest")
        since = datetime.fromtimestamp(time.time() - self._seconds, UTC)
        recent = cluster.offsets(self._topic, since) if self._seconds else {}
        starts = {}
        for partition, end in ends.items():
            first, start = firsts.get(partition, 0), self._positions.get(partition, -1)
            if not first <= start <= end:
                start = max(first, min(end - self._offsets, recent.get(partition, end)))
                self._incomplete |= start > 0
            starts[partition] = start
        return starts


class LagReader(RetryingTask):
    """Measures each group's lag, and tells whether Kafka answers."""

    def __init__(self, settings: KafkaSettings, store: DashboardStore) -> None:
        super().__init__(settings, f"the lag on topic {settings.topic}")
        self._store = store
        self._answered_at: float | None = None
        self.has_messages: bool | None = None
        """Whether anything was ever sent to the transactions topic."""
        self.refusal: str | None = None
        """Why some group's lag is not known, although Kafka answers."""

    @property
    def state(self) -> str:
        if self._answered_at is None:
            return "unreachable" if self.error else "connecting"
        return (
            "unreachable"
            if time.monotonic() - self._answered_at > UNREACHABLE_SECONDS
            else "connected"
        )

    def _failed(self, error: Exception) -> None:
        before = self.error
        super()._failed(error)
        if self.error != before and isinstance(error, FraudstreamError):
            log.warning("%s; trying again", error)
        self._store.set_lags({})

    def _work(self, cluster: Cluster, stop: threading.Event) -> None:
        while not stop.is_set():
            exists = cluster.has_topic(self._settings.topic)
            if self.error:
                log.info("Kafka at %s answers", self._settings.bootstrap)
            self._answered_at, self.error = time.monotonic(), None
            ends = cluster.offsets(self._settings.topic, "latest") if exists else {}
            self.has_messages = any(ends.values())
            self._store.set_lags(self._lags(cluster, ends) if exists else {})
            stop.wait(CHECK_SECONDS)

    def _lags(self, cluster: Cluster, ends: Offsets) -> dict[str, int]:
        topic, lags, refusal = self._settings.topic, {}, None
        firsts = cluster.offsets(topic, "earliest")
        for group in self._store.group_names():
            try:
                done = {**firsts, **cluster.committed(topic, group)}
            except RetriableError:
                raise
            except FraudstreamError as error:
                refusal = str(error)
            else:
                lags[group] = sum(max(0, end - done.get(p, 0)) for p, end in ends.items())
        self.refusal = refusal
        return lags
