"""Keeps reading a topic, and keeps asking for the lag, through whatever happens to Kafka."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import MessageBatch, Offsets, RetriableError, TopicRecreated
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import POLL_LIMIT, open_topic
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.state.store import DashboardStore

log = logging.getLogger(__name__)

CHECK_SECONDS = 1
AWAY_SECONDS = 8


class RetryingTask(ABC):
    """Work that has its own connection, and that starts again after any failure."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self.trouble: str | None = None

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(Cluster(self._settings)) as cluster:
                    self._work(cluster, stop)
            except Exception as error:  # A thread that died would leave a page that looks fine.
                self._failed(str(error) if isinstance(error, FraudstreamError) else repr(error))
            stop.wait(CHECK_SECONDS)

    def _failed(self, trouble: str) -> None:
        self.trouble = trouble

    @abstractmethod
    def _work(self, cluster: Cluster, stop: threading.Event) -> None: ...


class TopicFollower(RetryingTask):
    """Passes each message to `take` once.

    It starts with the last `offsets` messages of a partition, or the last `seconds` if more.
    """

    def __init__(
        self,
        settings: KafkaSettings,
        topic: str,
        take: Callable[[MessageBatch], int],
        offsets: int,
        seconds: float = 0,
    ) -> None:
        super().__init__(settings)
        self._topic = topic
        self._take = take
        self._offsets = offsets
        self._seconds = seconds
        self._positions: Offsets = {}
        self._ends: Offsets | None = None
        self._junk = 0
        self._incomplete = False

    def view(self) -> dict[str, Any]:
        """`unread` is `None` until Kafka has answered; `incomplete` if the start was not read."""
        ends, positions = self._ends, self._positions
        unread = [max(0, end - positions.get(p, 0)) for p, end in (ends or {}).items()]
        return {
            "topic": self._topic,
            "exists": bool(ends),
            "unread": None if ends is None else sum(unread),
            "junk": self._junk,
            "incomplete": self._incomplete,
            "trouble": self.trouble,
        }

    def _work(self, cluster: Cluster, stop: threading.Event) -> None:
        while not cluster.has_topic(self._topic):
            self._positions, self._ends, self.trouble = {}, {}, None
            if stop.wait(CHECK_SECONDS):
                return
        self._positions = self._starts(cluster)
        topic, client, next_check = self._topic, self._settings.client, 0.0
        with open_topic(cluster, topic, self._positions, client=client) as reader:
            try:
                for batch in reader.follow(stop.is_set):
                    self._junk += self._take(batch)
                    self._positions = reader.positions
                    if time.monotonic() > next_check:
                        if not cluster.has_topic(topic):
                            return
                        self._ends, self.trouble = cluster.offsets(topic, "latest"), None
                        next_check = time.monotonic() + CHECK_SECONDS
                    if len(batch.values) < POLL_LIMIT:  # Fewer and larger batches cost less.
                        stop.wait(0.02)
            except TopicRecreated:
                self._positions = {}

    def _starts(self, cluster: Cluster) -> Offsets:
        """Where reading left off, if the topic still holds that place."""
        firsts = cluster.offsets(self._topic, "earliest")
        since = datetime.fromtimestamp(time.time() - self._seconds, UTC)
        recent = cluster.offsets(self._topic, since) if self._seconds else {}
        starts = {}
        for partition, end in cluster.offsets(self._topic, "latest", settled=False).items():
            first, start = firsts.get(partition, 0), self._positions.get(partition, -1)
            if not first <= start <= end:
                start = max(first, min(end - self._offsets, recent.get(partition, end)))
                self._incomplete |= start > 0
            starts[partition] = start
        return starts


class LagReader(RetryingTask):
    """Measures each group's lag, and tells whether Kafka answers."""

    def __init__(self, settings: KafkaSettings, store: DashboardStore) -> None:
        super().__init__(settings)
        self._store = store
        self._answered_at: float | None = None
        self.refusal: str | None = None
        """Why some group's lag is not known, although Kafka answers."""

    @property
    def state(self) -> str:
        if self._answered_at is None:
            return "away" if self.trouble else "connecting"
        return "away" if time.monotonic() - self._answered_at > AWAY_SECONDS else "connected"

    def _failed(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s; trying again", trouble)
        self.trouble = trouble
        self._store.set_lags({})

    def _work(self, cluster: Cluster, stop: threading.Event) -> None:
        while not stop.is_set():
            exists = cluster.has_topic(self._settings.topic)
            if self.trouble:
                log.info("Kafka at %s answers", self._settings.bootstrap)
            self._answered_at, self.trouble = time.monotonic(), None
            self._store.set_lags(self._lags(cluster) if exists else {})
            stop.wait(CHECK_SECONDS)

    def _lags(self, cluster: Cluster) -> dict[str, int]:
        topic, lags, refusal = self._settings.topic, {}, None
        firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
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
