"""Samples the group's progress and the scorers' use of the machine."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_console.loadtest.scorers import ResourceUsage, ScorerProcesses

SAMPLE_SECONDS = 0.1


class ProgressSample(NamedTuple):
    time: float
    sent: int
    committed: int
    cpu_seconds: float
    memory_bytes: int
    own_cpu_seconds: float


class Monitor:
    """Counts from the topic's end at the time it is made. Other threads may read `samples`."""

    def __init__(
        self, cluster: Cluster, group: str, scorers: ScorerProcesses | None, sent: Callable[[], int]
    ) -> None:
        self._cluster = cluster
        self._group = group
        self._scorers = scorers
        self._sent = sent
        self._start = cluster.offsets(cluster.settings.topic, "latest", settled=False)
        self.samples = [self._sample()]

    @property
    def committed(self) -> int:
        return self.samples[-1].committed

    def follow(self, done: threading.Event) -> None:
        while not done.wait(SAMPLE_SECONDS):
            self.samples.append(self._sample())

    def _sample(self) -> ProgressSample:
        offsets = self._cluster.committed(self._cluster.settings.topic, self._group)
        committed = sum(max(0, at - self._start.get(p, 0)) for p, at in offsets.items())
        usage = self._scorers.usage() if self._scorers else ResourceUsage()
        return ProgressSample(
            time.monotonic(), self._sent(), committed, *usage, time.process_time()
        )
