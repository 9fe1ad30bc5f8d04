"""Starts a reader for each topic, and passes the messages to the store."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.reading.following import LagReader, TopicFollower
from fraudstream_dashboard.state.store import (
    ALERTS_KEPT,
    LETTERS_KEPT,
    OUTCOMES_KEPT,
    DashboardStore,
)
from fraudstream_dashboard.state.timeline import HOUR

OFFSETS_PER_ENTRY = 3
"""Duplicates and commit markers also use offsets, so more are read than entries are kept."""

MIN_STATISTICS = 20_000
"""This many reports are read whatever their age, so that a scorer that died long ago shows."""


class KafkaReaders:
    def __init__(self, settings: KafkaSettings, store: DashboardStore) -> None:
        self._settings = settings
        self._lag_reader = LagReader(settings, store)
        # kafka-python's reader has the broker make a deleted topic anew, and stops at bad headers.
        reader = partial(TopicFollower, settings.model_copy(update={"client": "librdkafka"}))
        alerts = {"live": settings.alerts_topic, "challenger": settings.for_shadow().alerts_topic}
        self._readers = {
            "statistics": reader(
                settings.statistics_topic, store.add_statistics, MIN_STATISTICS, HOUR
            ),
            "outcomes": reader(
                settings.outcomes_topic, store.add_outcomes, OFFSETS_PER_ENTRY * OUTCOMES_KEPT
            ),
            "letters": reader(
                settings.dead_letter_topic, store.add_dead_letters, OFFSETS_PER_ENTRY * LETTERS_KEPT
            ),
        } | {
            role: reader(topic, partial(store.add_alerts, role), OFFSETS_PER_ENTRY * ALERTS_KEPT)
            for role, topic in alerts.items()
        }

    @contextmanager
    def reading(self) -> Iterator[None]:
        """At the end, a thread that is waiting for Kafka is left behind: it has nothing to save."""
        stop = threading.Event()
        threads = [
            threading.Thread(target=task.run, args=[stop], daemon=True)
            for task in (self._lag_reader, *self._readers.values())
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
        lag_reader = self._lag_reader
        return {
            "topic": self._settings.topic,
            "kafka": {
                "address": self._settings.bootstrap,
                "state": lag_reader.state,
                "trouble": lag_reader.trouble or lag_reader.refusal,
            },
            "readers": {name: reader.view() for name, reader in self._readers.items()},
        }
