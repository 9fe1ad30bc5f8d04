"""Teaches a ledger every outcome that has been published."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime

import numpy as np

from fraudstream.batch.times import EPOCH_SECONDS, Clock
from fraudstream.features.history.batches import Floats, Outcomes
from fraudstream.features.history.store import FeatureStore
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    OffsetsGone,
    RetriableError,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import TopicReader, open_topic
from fraudstream.kafka.topics import outcomes_topic
from fraudstream.messages.outcome import Outcome, read_outcome, seconds
from fraudstream.model.card import ModelCard
from fraudstream_consumer.state.notices import Notices
from fraudstream_consumer.state.state_topic import READ_LIMIT


class OutcomeFeed:
    """Reads all partitions in no group: a terminal's outcomes concern every scorer."""

    def __init__(self, cluster: Cluster, card: ModelCard, ledger: FeatureStore) -> None:
        self._cluster, self._ledger = cluster, ledger
        self._topic = cluster.settings.outcomes_topic
        self._clock = card.features.clock or Clock()
        self._reader: TopicReader | None = None
        self._stack = ExitStack()
        self._positions: Offsets | None = None
        self._notices = Notices()
        cluster.require_topic(outcomes_topic(cluster.settings, ledger.spec))
        self._topic_id = cluster.topic_id(self._topic)

    def read_to_the_end(self, on_batch: Callable[[MessageBatch], None]) -> None:
        topic_id, ends = self._cluster.end(self._topic)
        if topic_id != self._topic_id:
            self._notices.warn(
                "topic %s was deleted and created again: only its new outcomes count from now on",
                self._topic,
            )
            self._cluster.require_topic(outcomes_topic(self._cluster.settings, self._ledger.spec))
            self.rewind()
            self._topic_id = topic_id
        if self._reader is None:
            client = self._cluster.settings.client
            opened = open_topic(self._cluster, self._topic, self._positions, client=client)
            self._reader = self._stack.enter_context(opened)
        self._reader.lag_monitor.progressed()  # The time between two reads is not a stall.
        try:
            for batch in self._reader.read_to(ends, READ_LIMIT):
                if batch.values:
                    self._learn(batch)
                self._positions = self._reader.positions
                on_batch(batch)
        except (OffsetsGone, TopicRecreated) as error:
            self.rewind()
            raise RetriableError(str(error)) from error

    def rewind(self) -> None:
        self.close()
        self._ledger.clear_outcomes()
        self._positions = None

    def close(self) -> None:
        """A later read goes on where this one stood."""
        self._reader = None
        self._stack.close()

    def _learn(self, batch: MessageBatch) -> None:
        read = list(map(read_outcome, batch.values))
        indexes = [index for index, each in enumerate(read) if isinstance(each, Outcome)]
        outcomes = [each for each in read if isinstance(each, Outcome)]
        times = self._seconds([each.time for each in outcomes])
        known_at = self._seconds([each.known_at for each in outcomes])
        if not self._clock.calendar:
            known_at = np.where(np.isnan(known_at), times + self._ledger.spec.label_delay, known_at)
        else:
            for row in np.flatnonzero(np.isnan(known_at)):
                known_at[row] = batch.record(indexes[row]).timestamp_ms / 1000
        timed = np.isfinite(known_at)
        if len(indexes) < len(read) or not timed.all():
            usable = {indexes[row] for row in np.flatnonzero(timed)}
            first = next(index for index in range(len(read)) if index not in usable)
            why = read[first] if isinstance(read[first], str) else "it has no time or known_at"
            self._notices.warn("ignored the outcome at %s: %s", batch.record(first).place, why)
            outcomes = [outcomes[row] for row in np.flatnonzero(timed)]
            times, known_at = times[timed], known_at[timed]
        self._ledger.learn(
            Outcomes(
                runs=[each.run and each.run.strip() for each in outcomes],
                ids=[str(each.id) for each in outcomes],
                entities=[self._ids(outcomes, name) for name in self._ledger.spec.entities],
                times=np.where(np.isnan(times), known_at, times),
                labels=np.array([each.label for each in outcomes], np.bool_),
                known_at=known_at,
                amounts=np.array([each.amount for each in outcomes], np.float64),
            )
        )

    def _ids(self, outcomes: list[Outcome], entity: str) -> list[str]:
        found = [each.entities.get(entity) for each in outcomes]
        if found and found.count(None) == len(found):
            self._notices.warn("outcomes on topic %s lack the entity %s", self._topic, entity)
        return ["" if each is None else str(each).strip() for each in found]

    def _seconds(self, moments: list[float | datetime | None]) -> Floats:
        """NaN for none. A number too large for seconds is in the transactions' own unit."""
        try:
            numbers = np.array(moments, np.float64)
        except TypeError:
            numbers = np.array([each and seconds(each) for each in moments], np.float64)
        return np.where(numbers > EPOCH_SECONDS[1], numbers / self._clock.ticks_per_second, numbers)
