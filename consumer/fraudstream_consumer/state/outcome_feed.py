"""Adds every outcome that has been published to the feature store."""

from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.faults import Fault
from fraudstream.batch.roles import Roles
from fraudstream.codecs.outcomes import decode_outcomes
from fraudstream.features.store import LIVE_RUN, FeatureStore
from fraudstream.features.windows.events import Events, Keys, Outcomes
from fraudstream.features.windows.hashing import hashed_ids
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    OffsetsGone,
    RetriableError,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.messages.outcome import OLD_FEED
from fraudstream.messages.record import Record
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.state.runs import Runs
from fraudstream_consumer.state.state_topic import READ_LIMIT

CORRECTION_SECONDS = 0.001


class OutcomeFeed:
    """Reads all partitions from their start, in no group, because each scorer needs all outcomes.

    An outcome without `known_at` is known from its Kafka timestamp. That means nothing for a feed
    from the past or without calendar times, so there it is known at the end of the label delay.
    """

    def __init__(
        self,
        cluster: Cluster,
        store: FeatureStore,
        runs: Runs,
        roles: Roles,
        retry_filter: RetryFilter,
        refuse_from: Offsets | None,
    ) -> None:
        """Bad outcomes from the offsets in `refuse_from` on are collected. With `None`, none is."""
        self._cluster, self._topic = cluster, cluster.settings.outcomes_topic
        self._store, self._runs, self._roles = store, runs, roles
        self._retry_filter = retry_filter
        self._refuse_from = None if refuse_from is None else dict(refuse_from)
        self.refused: deque[tuple[Record, Fault]] = deque()
        self.topic_id = cluster.topic_id(self._topic)
        self._stack = ExitStack()
        self.rewind()

    def rewind(self) -> None:
        """Read the topic again. An outcome that the store has already changes nothing."""
        self.close()
        opened = open_topic(self._cluster, self._topic, client=self._cluster.settings.client)
        self._reader = self._stack.enter_context(opened)
        self._undated: dict[int, list[Events]] = {}
        """By run, the outcomes whose `known_at` depends on a transaction that is not here yet."""
        self._dated: Counter[tuple[int, int]] = Counter()

    def read(self, on_batch: Callable[[], None], *, to_the_end: bool) -> None:
        """Add the outcomes that have arrived. Only `to_the_end` asks the broker for more."""
        reader = self._reader
        try:
            if to_the_end:
                topic_id, ends = self._cluster.end(self._topic)
                if topic_id != self.topic_id:
                    raise TopicRecreated(
                        f"topic {self._topic} was deleted and created again, so only its new "
                        "outcomes count from now on"
                    )
                reader.lag_monitor.progressed()  # The time between two reads is not a stall.
                for batch in reader.read_to(ends, READ_LIMIT):
                    self._add(batch)
                    on_batch()
            else:
                batch = reader.client.poll(READ_LIMIT, 0)
                reader.positions = batch.positions or reader.positions
                self._add(batch)
        except (OffsetsGone, TopicRecreated) as error:
            raise RetriableError(str(error)) from error
        for run in self._undated.keys() & self._runs.latest.keys():
            self._add_undated(run)

    def close(self) -> None:
        self._stack.close()

    def _add(self, messages: MessageBatch) -> None:
        if not (messages := self._retry_filter.apply(messages)).values:
            return
        plan = self._store.plan
        batch, known_at, faults = decode_outcomes(messages.values, self._roles, plan.clock)
        self._refuse(messages, faults)
        assert batch.times is not None and batch.labels is not None
        runs = self._runs.of(messages, batch)
        published = np.fromiter(messages.places()[2], np.float64)[batch.positions] / 1000
        # A replay says that a fresh transaction is genuine. That must not overrule a chargeback.
        skipped = (runs != LIVE_RUN) & (runs == self._runs.adopted) & (batch.labels == 0)
        skipped &= known_at > published
        if plan.clock.calendar:
            now = self._runs.latest.get(LIVE_RUN, -np.inf)
            has_entity = np.any([ids != "" for ids in batch.entities.values()], axis=0)
            is_current = has_entity | ((runs == LIVE_RUN) & (published <= now + OLD_FEED))
            known_at = np.where(np.isnan(known_at) & is_current, published, known_at)
        else:
            known_at = np.where(np.isnan(known_at), batch.times + plan.label_delay, known_at)
        if (undated := np.isnan(known_at)).any():
            self._put_aside(batch[undated], runs[undated], published[undated])
        if (left_out := undated | skipped).any():
            batch, runs, known_at = batch[~left_out], runs[~left_out], known_at[~left_out]
        if len(batch):
            self._store.add_outcomes(self._runs.for_store(batch, runs), known_at)

    def _refuse(self, messages: MessageBatch, faults: dict[int, Fault]) -> None:
        if (firsts := self._refuse_from) is not None:
            for record, fault in zip(map(messages.record, faults), faults.values(), strict=True):
                if record.offset >= firsts.get(record.partition, 0):
                    firsts[record.partition] = record.offset + 1
                    self.refused.append((record, fault))

    def _put_aside(self, batch: Batch, runs: Keys, published: Floats) -> None:
        labels = np.asarray(batch.labels, np.float64)
        outcomes = Events(published, hashed_ids(batch.ids), values={"label": labels})
        for run in np.unique(runs):
            self._undated.setdefault(self._runs.resolved(int(run)), []).append(
                outcomes[runs == run]
            )

    def _add_undated(self, run: int) -> None:
        (outcomes,), store = Events.concat(self._undated.pop(run)), self._store.run(run)
        plan, times = self._store.plan, store.times_of(outcomes.ids)
        found = ~np.isnan(times)
        since = np.where(found, times, self._runs.latest[run])
        is_current = plan.clock.calendar & (outcomes.times <= since + OLD_FEED)
        known_at = np.where(is_current, outcomes.times, times + plan.label_delay)
        for row in np.flatnonzero(found & ~is_current).tolist():
            transaction = run, int(outcomes.ids[row])
            known_at[row] += CORRECTION_SECONDS * self._dated[transaction]
            self._dated[transaction] += 1
        if (ready := found | is_current).any():
            frauds = outcomes.values["label"][ready] == 1
            store.add_outcomes(Outcomes(outcomes.ids[ready], frauds, known_at[ready]))
        if not ready.all():
            self._undated[run] = [outcomes[~ready]]
