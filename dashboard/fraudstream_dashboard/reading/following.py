"""Keeps reading a topic, and keeps asking for the lag, through whatever happens to Kafka."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any

from kafka.net.compat import KafkaNetClient

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_follower
from fraudstream.kafka.interface import MessageBatch, Offsets, RetriableError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.state.store import DashboardStore

log = logging.getLogger(__name__)

CHECK_SECONDS = 1
AWAY_SECONDS = 8
BATCH_LIMIT = 2000
POLL_SECONDS = 0.2


def connect(settings: KafkaSettings) -> Cluster:
    """Left to itself, an admin client that fails to connect keeps its thread and its sockets."""
    with ExitStack() as on_failure:
        cluster = Cluster(
            settings,
            kafka_client=lambda **config: on_failure.enter_context(
                closing(KafkaNetClient(**config))
            ),
        )
        on_failure.pop_all()
    return cluster


class RetryingTask(ABC):
    """Work on a connection of its own, begun again after any failure."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self.trouble: str | None = None

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with closing(connect(self._settings)) as cluster:
                    self._work(cluster, stop)
            except Exception as error:  # A thread that died would leave a page that looks well.
                self._failed(str(error) if isinstance(error, FraudstreamError) else repr(error))
            stop.wait(CHECK_SECONDS)

    def _failed(self, trouble: str) -> None:
        self.trouble = trouble

    @abstractmethod
    def _work(self, cluster: Cluster, stop: threading.Event) -> None: ...


class TopicReader(RetryingTask):
    """Hands `take` each message once: the last `offsets` of a partition, or `seconds` if more."""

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
        with closing(open_follower(self._settings, self._topic, self._positions)) as follower:
            while not stop.is_set() and cluster.has_topic(self._topic):
                self._ends = cluster.offsets(self._topic, "latest")
                follower.cover(self._ends)
                next_check = time.monotonic() + CHECK_SECONDS
                while time.monotonic() < next_check and not stop.is_set():
                    batch = follower.poll(BATCH_LIMIT, POLL_SECONDS)
                    self._junk += self._take(batch)
                    self._positions = {**self._positions, **(batch.positions or {})}
                    if len(batch.values) < BATCH_LIMIT:  # Fewer and larger batches cost less.
                        stop.wait(0.02)
                self.trouble = None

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
    """Sets each group's committed offsets against the topic's end. It also tells if Kafka is up."""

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
