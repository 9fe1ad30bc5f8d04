"""Learns from their statistics where the user's scorers publish, before any alert is provoked."""

import threading
import time
from contextlib import closing

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import POLL_SECONDS, open_topic
from fraudstream.messages.statistics import HEARTBEAT_SECONDS, Statistics, decode_statistics

LISTEN_SECONDS = HEARTBEAT_SECONDS + 1
"""Long enough to hear from every scorer of the topic, whatever its group."""


class Heartbeats:
    """Reads only new statistics, because old ones may come from a scorer that has stopped."""

    def __init__(self, cluster: Cluster, group: str) -> None:
        self._settings = settings = cluster.settings
        self._group = group
        self._starts = cluster.offsets(settings.statistics_topic, "latest", settled=False)
        self._unheard = frozenset(cluster.offsets(settings.topic, "earliest"))
        self._all_heard_by = time.monotonic() + LISTEN_SECONDS

    def unheard_partitions(self) -> int:
        """Count the partitions whose scorer has not yet reported where it publishes."""
        return len(self._unheard)

    def too_soon(self) -> bool:
        return time.monotonic() < self._all_heard_by

    def follow(self, done: threading.Event) -> None:
        """Raises once any scorer of the test's topic says that it publishes elsewhere."""
        settings = self._settings
        topic, client = settings.statistics_topic, settings.client
        with (
            closing(Cluster(settings)) as cluster,
            open_topic(cluster, topic, self._starts, client=client) as reader,
        ):
            for batch in reader.follow(lambda: done.wait(POLL_SECONDS)):
                for value in batch.values:
                    try:
                        report = decode_statistics(value or b"")
                    except (ValueError, RecursionError):
                        continue
                    if report.topic == settings.topic:
                        self._check(report)

    def _check(self, report: Statistics) -> None:
        settings = self._settings
        expected = settings.for_shadow() if report.shadow else settings
        if report.alerts_topic not in (settings.alerts_topic, expected.alerts_topic):
            where = f"topic {report.alerts_topic}" if report.alerts_topic else "an unknown topic"
            raise FraudstreamError(
                f"a scorer of group {report.group} reads topic {settings.topic} but publishes to "
                f"{where}, which may be live, and a load test raises false alerts: stop it, or "
                f"start it with --alerts-topic {settings.alerts_topic}"
            )
        if report.group == self._group:
            self._unheard = self._unheard.difference(report.lag)
