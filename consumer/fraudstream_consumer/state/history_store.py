"""The state of a scorer whose model needs each card's history."""

import logging
import threading
import time
from collections.abc import Collection
from dataclasses import replace

import msgspec

from fraudstream.errors import FraudstreamError
from fraudstream.features.history.spec import spelt
from fraudstream.features.history.store import FeatureStore
from fraudstream.kafka.interface import MessageBatch, Offsets, RetriableError, StartOffsets
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.messages.record import Outgoing
from fraudstream.model.card import ModelCard
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.state.keying import KeyingCheck
from fraudstream_consumer.state.notices import Notices
from fraudstream_consumer.state.outcome_feed import OutcomeFeed
from fraudstream_consumer.state.state_topic import Checkpoint, StateTopic
from fraudstream_consumer.state.store import StateStore

log = logging.getLogger(__name__)

IDLE_SECONDS = 2
"""How often outcomes are read while no transaction comes."""
DORMANT_SECONDS = 300
"""After so long without a message, a partition no longer holds back the freeing of outcomes."""
NOWHERE = -1
NEW_GROUP = "score under a new --group with --start TIME, which loads earlier messages as history"


class HistoryStateStore(StateStore):
    """Cards come from the state topic after each rebalance, and outcomes before each batch."""

    feature_store: FeatureStore
    stall_seconds = 900

    def __init__(
        self,
        cluster: Cluster,
        lag_monitor: LagMonitor,
        group: str,
        card: ModelCard,
        stop: threading.Event,
    ) -> None:
        assert card.history is not None and card.history_needed is not None
        self._cluster, self._lag_monitor, self._group = cluster, lag_monitor, group
        self._stop = stop
        self._calendar = card.features.clock is not None
        self._topic = cluster.settings.topic
        self._history = card.history_needed
        self.feature_store = FeatureStore(card.history)
        self._state = StateTopic(cluster, group)
        self._require_the_same_partitions()
        self._outcomes = OutcomeFeed(cluster, card, self.feature_store)
        self._keying = KeyingCheck(card.history.entities[0])
        self._notices = Notices()
        self._generation: int | None = None
        self._start: Offsets = {}
        self._moved_at: dict[int, float] = {}
        self._uncommitted = False
        self._bookmarks: dict[int, Checkpoint] = {}
        self._loading = False
        self._behind = 0
        self._outcomes_due = 0.0

    def adjust_start(self, start: StartOffsets) -> StartOffsets:
        self._start = start.fresh
        earliest = self._cluster.offsets(self._topic, "earliest")
        if any(earliest.values()) and start.new_group:
            log.warning(
                "topic %s has deleted its oldest messages: unless it keeps %s, this new group's "
                "history is too short until then",
                *(self._topic, spelt(self.feature_store.spec.longest)),
            )
        return replace(start, fresh=earliest)

    def prepare(self, batch: MessageBatch, pipeline: MessagePipeline) -> MessageBatch:
        if batch.positions is None:
            return batch
        is_new = batch.generation != self._generation
        if batch.values or is_new:
            self._require_the_same_partitions()
        if is_new:
            self._restore(batch.positions)
            self._generation, self._outcomes_due = batch.generation, 0.0
        self._free_outcomes()
        if batch.values or (batch.positions and time.monotonic() > self._outcomes_due):
            self._outcomes_due = time.monotonic() + IDLE_SECONDS
            # After the poll: whatever was published before these transactions is then among them.
            self._outcomes.read_to_the_end(self._go_on)
        self._uncommitted |= bool(batch.values)
        if self._calendar:
            self.feature_store.now = time.time()
        self._warn_of_the_feed(batch)
        return self._load_history(batch, batch.positions, pipeline) if self._loading else batch

    def changes(self, positions: Offsets) -> list[Outgoing]:
        messages = [self._state.message(*change) for change in self.feature_store.changes()]
        for partition, position in positions.items():
            if (old := self._bookmarks[partition]).position != position:
                new = self._bookmarks[partition] = msgspec.structs.replace(old, position=position)
                messages.append(self._state.bookmarking(partition, new))
                self._moved_at[partition] = time.monotonic()
                if old.position == NOWHERE:
                    messages.append(self._state.starting(partition, self._start))
        self._uncommitted = False
        return messages

    def reset(self) -> None:
        self._generation = None
        self._outcomes.close()

    def close(self) -> None:
        self._outcomes.close()

    def _require_the_same_partitions(self) -> None:
        now, before = self._cluster.partition_count(self._topic), self._state.partitions
        if now != before:
            raise FraudstreamError(
                f"topic {self._topic} has {now} partitions, but the history in topic "
                f"{self._state.name} has {before}, so cards would be parted from their past: "
                "replay that past to a new --topic, send the feed there, and score it with "
                "--start TIME, which loads earlier messages as history"
            )

    def _restore(self, partitions: Collection[int]) -> None:
        started = time.monotonic()
        if self.feature_store.has_forgotten_outcomes and not self._bookmarks.keys() >= set(
            partitions
        ):
            self._outcomes.rewind()
        for partition in self._bookmarks:
            self.feature_store.drop(partition)
        self._bookmarks, self._uncommitted = {}, False
        self._moved_at = dict.fromkeys(partitions, started)
        committed = self._cluster.committed(self._topic, self._group)
        stored = self._state.read(partitions, self._go_on)
        if committed and committed.keys().isdisjoint(partitions):  # Another scorer chose the start.
            (others,) = self._state.read([min(committed)], self._go_on).values()
            self._start = self._state.take_marks(others)[1] or self._start
        bookmarks = {}
        for partition in partitions:
            records = stored.pop(partition)
            bookmark, start = self._state.take_marks(records)
            self._require_in_step(partition, bookmark, committed.get(partition))
            self._start = start or self._start
            bookmarks[partition] = bookmark or Checkpoint(history=self._history, position=NOWHERE)
            self.feature_store.restore(partition, records.items())
        self._bookmarks, self._loading = bookmarks, True
        if any(bookmark.position > 0 for bookmark in bookmarks.values()):
            log.info(
                "restored the history of %d partitions from topic %s in %.1f s",
                *(len(partitions), self._state.name, time.monotonic() - started),
            )

    def _go_on(self, batch: MessageBatch) -> None:
        """Between the batches of a long read."""
        if self._stop.is_set():
            raise RetriableError("asked to stop")
        if batch.values:
            self._lag_monitor.progressed()
            self._free_outcomes()

    def _free_outcomes(self) -> None:
        """Only by what is committed, as the rest may have to be scored again."""
        if self._bookmarks and not self._uncommitted:
            lag = self._lag_monitor.lag({p: each.position for p, each in self._bookmarks.items()})
            lately = time.monotonic() - DORMANT_SECONDS
            self.feature_store.forget_outcomes(
                p for p in lag if lag[p] or self._moved_at[p] > lately
            )

    def _require_in_step(self, partition: int, found: Checkpoint | None, at: int | None) -> None:
        if found is not None and found.history != self._history:
            raise FraudstreamError(
                f"group {self._group} keeps other history than this model needs: {NEW_GROUP}"
            )
        if (found and found.position) == at:
            return
        time.sleep(1)  # If this scorer has been replaced, its successor's commit will show by then.
        if self._cluster.committed(self._topic, self._group).get(partition) != at:
            raise RetriableError(f"another scorer has taken over partition {partition}")
        offset = "no offset" if at is None else f"offset {at}"
        reach = "is empty" if found is None else f"goes up to offset {found.position}"
        raise FraudstreamError(
            f"group {self._group} has {offset} on topic {self._topic}, partition {partition}, but "
            f"its history in topic {self._state.name} {reach}; the topic was created again, the "
            f"offsets were moved or dropped, or a model without history used them: {NEW_GROUP}"
        )

    def _load_history(
        self, batch: MessageBatch, positions: Offsets, pipeline: MessagePipeline
    ) -> MessageBatch:
        firsts = {partition: self._start.get(partition, 0) for partition in positions}
        self._loading = any(positions[partition] < first for partition, first in firsts.items())
        is_old = [record.offset < firsts[record.partition] for record in batch.records()]
        if not any(is_old):
            return batch
        pipeline.add_to_history(batch.only([index for index, old in enumerate(is_old) if old]))
        return batch.only([index for index, old in enumerate(is_old) if not old])

    def _warn_of_the_feed(self, batch: MessageBatch) -> None:
        if self._state.partitions > 1 and (record := self._keying.stray(batch)):
            self._notices.warn(
                "the message at %s is not keyed by %s, so its card's history is incomplete: key "
                "the feed by that column, as replay --model does",
                *(record.place, self.feature_store.spec.entities[0]),
            )
        if self._behind != self.feature_store.rows_behind_history:
            self._behind = self.feature_store.rows_behind_history
            self._notices.warn("%d transactions came too late to have any history", self._behind)
