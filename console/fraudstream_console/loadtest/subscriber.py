"""A `read_committed` subscriber that notes when it sees each of a run's alerts."""

import threading
import time
from contextlib import suppress

from fraudstream.kafka.interface import Offsets
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.messages.alert import Alert


class AlertRecorder:
    """Reads what is published after it is created. Other threads may read its attributes."""

    def __init__(self, cluster: Cluster, topic: str, run: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._run = run
        self._positions = self.end()
        self.messages = 0
        self.arrivals: list[tuple[int, float]] = []
        """Each alert's transaction number, and when it was seen."""

    def end(self) -> Offsets:
        return self._cluster.offsets(self._topic, "latest", settled=False)

    def short_of(self, end: Offsets) -> int:
        positions = self._positions
        return sum(max(0, at - positions.get(partition, 0)) for partition, at in end.items())

    def follow(self, done: threading.Event) -> None:
        with open_topic(self._cluster, self._topic, self._positions) as reader:
            for batch in reader.follow(done.is_set):
                now = time.monotonic()
                for value in batch.values:
                    with suppress(ValueError):
                        alert = Alert.model_validate_json(value or b"")
                        if alert.run == self._run:
                            self.arrivals.append((int(alert.transaction_id), now))
                self.messages += len(batch.values)
                self._positions = reader.positions
