"""Connects the topics to the board."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.board import ALERTS_KEPT, LETTERS_KEPT, OUTCOMES_KEPT, Board
from fraudstream_dashboard.following import LagGauge, TopicReader
from fraudstream_dashboard.timeline import HOUR

SLACK = 3
"""Offsets read at the start for each entry that is kept: repeats and commit markers take some."""

LEAST_STATISTICS = 20_000
"""Read however old they are, so that scorers that died long ago are still missed."""


class Sources:
    def __init__(self, settings: KafkaSettings, board: Board) -> None:
        self._settings = settings
        self._gauge = LagGauge(settings, board)
        # kafka-python's reader has the broker make a deleted topic anew, and stops at bad headers.
        reader = partial(TopicReader, settings.model_copy(update={"client": "librdkafka"}))
        alerts = {"live": settings.alerts_topic, "challenger": settings.for_shadow().alerts_topic}
        self._readers = {
            "statistics": reader(
                settings.statistics_topic, board.take_statistics, LEAST_STATISTICS, HOUR
            ),
            "outcomes": reader(settings.outcomes_topic, board.take_outcomes, SLACK * OUTCOMES_KEPT),
            "letters": reader(settings.dead_letter_topic, board.take_letters, SLACK * LETTERS_KEPT),
        } | {
            role: reader(topic, partial(board.take_alerts, role), SLACK * ALERTS_KEPT)
            for role, topic in alerts.items()
        }

    @contextmanager
    def reading(self) -> Iterator[None]:
        """At the end, a thread that is waiting for Kafka is left behind: it has nothing to save."""
        stop = threading.Event()
        threads = [
            threading.Thread(target=errand.run, args=[stop], daemon=True)
            for errand in (self._gauge, *self._readers.values())
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join(0.3)

    def view(self) -> dict[str, Any]:
        gauge = self._gauge
        return {
            "topic": self._settings.topic,
            "kafka": {
                "address": self._settings.bootstrap,
                "state": gauge.state,
                "trouble": gauge.trouble or gauge.refusal,
            },
            "readers": {name: reader.view() for name, reader in self._readers.items()},
        }
