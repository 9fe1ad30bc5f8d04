"""Starts a reader for each topic, and passes the messages to the store."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fraudstream.kafka.settings import KafkaSettings
from fraudstream_dashboard.cases.service import CaseService
from fraudstream_dashboard.reading.commands import example_commands
from fraudstream_dashboard.reading.following import LagReader, TopicFollower
from fraudstream_dashboard.state.dead_letters import LETTERS_KEPT
from fraudstream_dashboard.state.quality import ALERTS_KEPT
from fraudstream_dashboard.state.store import (
    OUTCOMES_KEPT,
    ROLES,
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
        self.cases = CaseService(settings, store.feed_time)
        self._lag_reader = LagReader(settings, store)
        # kafka-python's reader has the broker make a deleted topic anew, and stops at bad headers.
        reader = partial(TopicFollower, settings.model_copy(update={"client": "librdkafka"}))
        self._readers = {
            "statistics": reader(
                settings.statistics_topic,
                store.add_statistics,
                store.forget_statistics,
                MIN_STATISTICS,
                HOUR,
            ),
            "outcomes": reader(
                settings.outcomes_topic,
                store.add_outcomes,
                store.forget_outcomes,
                OFFSETS_PER_ENTRY * OUTCOMES_KEPT,
            ),
        }
        for role, own in zip(ROLES, (settings, settings.for_shadow()), strict=True):
            self._readers[f"{role}_alerts"] = reader(
                own.alerts_topic,
                partial(store.add_alerts, role),
                partial(store.forget_alerts, role),
                OFFSETS_PER_ENTRY * ALERTS_KEPT,
            )
            self._readers[f"{role}_dead_letters"] = reader(
                own.dead_letter_topic,
                partial(store.add_dead_letters, role),
                partial(store.forget_dead_letters, role),
                OFFSETS_PER_ENTRY * LETTERS_KEPT,
            )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """At the end, a thread that is waiting for Kafka is left behind: it has nothing to save."""
        stop = threading.Event()
        threads = [
            threading.Thread(target=task.run, args=[stop], daemon=True)
            for task in (self._lag_reader, *self._readers.values(), *self.cases.tasks)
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
            "has_messages": lag_reader.has_messages,
            "commands": example_commands(self._settings),
            "kafka": {
                "address": self._settings.bootstrap,
                "state": lag_reader.state,
                "error": lag_reader.error or lag_reader.refusal,
            },
            "readers": {name: reader.view() for name, reader in self._readers.items()},
        }
