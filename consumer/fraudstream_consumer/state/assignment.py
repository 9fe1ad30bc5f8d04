"""What a scorer with history does between two rebalances.

It adds the transactions of all partitions to its feature store, in time order. It scores only those
of the partitions that it owns, and writes only those to the changelog.
"""

import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from fraudstream.features.store import LIVE_RUN, AddedRows, FeatureStore
from fraudstream.features.windows.events import Flags, Floats, Keys
from fraudstream.kafka.interface import MessageBatch, Offsets
from fraudstream_consumer.dead_letters.retry_headers import UNSCORED
from fraudstream_consumer.processing import MessagePipeline, MessageResult
from fraudstream_consumer.state.changelog_writer import ChangelogWriter
from fraudstream_consumer.state.held import DecodedBatch, Envelopes
from fraudstream_consumer.state.merged_feed import MergedFeed
from fraudstream_consumer.state.outcome_feed import OutcomeFeed
from fraudstream_consumer.state.recent import RecentTransactions
from fraudstream_consumer.state.repeats import RepeatChoice
from fraudstream_consumer.state.restoring import Restored
from fraudstream_consumer.state.store import Scored

LOOK_UP_SECONDS = 2
LOOK_UP_EVENT_SECONDS = 5
"""The broker is asked for the ends of the topics when either clock has moved by this much.

Between two such questions the fetches keep up with a live feed. A feed that is sent faster than it
happened could overtake its outcomes or a new partition, so there the broker is asked more often.
"""
LETTERS_AT_ONCE = 1000


@dataclass
class Assignment:
    owned: Collection[int]
    generation: int
    store: FeatureStore
    restored: Restored
    feed: MergedFeed
    outcomes: OutcomeFeed
    changelog: ChangelogWriter
    require_same_state_topic: Callable[[], None]
    on_progress: Callable[[], None]

    _repeat_choice: RepeatChoice = field(default_factory=RepeatChoice)
    _recent: RecentTransactions = field(default_factory=RecentTransactions)
    _look_up_due: float = 0
    _looked_up_at: dict[int, float] = field(default_factory=dict)
    """For each run, its event time when the broker was last asked."""

    @property
    def positions(self) -> Offsets:
        positions = self.feed.positions
        return {partition: positions[partition] for partition in self.owned}

    def score(self, polled: MessageBatch, pipeline: MessagePipeline, limit: int) -> Scored:
        """Hold the polled messages, and score those whose turn has come."""
        runs, now = self.restored.runs, time.monotonic()
        look_up = now > self._look_up_due
        if look_up:
            self._look_up_due = now + LOOK_UP_SECONDS
            self.require_same_state_topic()
        if polled.values:
            decoded = pipeline.decode(polled)
            hashes = runs.of(polled, decoded.batch)
            self.feed.held.add(DecodedBatch(polled, decoded), hashes, now)
            look_up |= self._has_event_time_moved(hashes, np.asarray(decoded.batch.times))
        if look_up:
            self.feed.look_up_ends()
        if (taken := self.feed.take(limit)) is None:
            self.outcomes.read(self.on_progress, to_the_end=look_up)
            batch, result = MessageBatch.unsettled(self.generation), MessageResult.empty()
        else:
            batch, result = self._score(*taken, pipeline, look_up)
        self.changelog.evict(runs.evict())
        return replace(batch, positions=self.positions, generation=self.generation), result

    def refused_outcomes(self, batch: MessageBatch) -> Scored | None:
        refused = self.outcomes.refused
        if not refused:
            return None
        pairs = [refused.popleft() for _ in range(min(len(refused), LETTERS_AT_ONCE))]
        records = [record for record, _ in pairs]
        self.changelog.add_refused_outcomes(self.outcomes.topic_id, records)
        values = [record.value for record in records]
        faults = {at: fault for at, (_, fault) in enumerate(pairs)}
        letters = MessageBatch(values, records.__getitem__, batch.positions, batch.generation)
        return letters, replace(MessageResult.empty(), faults=faults)

    def close(self) -> None:
        self.feed.close()
        self.outcomes.close()

    def _score(
        self, taken: DecodedBatch, envelopes: Envelopes, pipeline: MessagePipeline, look_up: bool
    ) -> Scored:
        runs, batch = self.restored.runs, taken.decoded.batch
        is_own = np.isin(envelopes.partitions, list(self.owned))
        start = np.zeros(envelopes.partitions.max() + 1, np.int64)
        start[:] = [(self.restored.start or {}).get(p, 0) for p in range(len(start))]
        is_due = is_own & (envelopes.offsets >= start[envelopes.partitions])
        due = taken.only(np.flatnonzero(is_due))
        if not len(batch):
            self.outcomes.read(self.on_progress, to_the_end=look_up)
            return due.messages, pipeline.score(*due, datetime.now(UTC))
        if len(batch) < len(envelopes):
            rows = batch.positions
            envelopes, is_own, is_due = envelopes[rows], is_own[rows], is_due[rows]
        if runs.advance(envelopes.runs, np.asarray(batch.times)):
            self.outcomes.rewind()
            look_up = True
        batch = replace(batch, id_column=batch.ids)  # They are used twice.
        added = self.store.add(runs.for_store(batch, envelopes.runs), _ids_by_place(envelopes))
        self._recent.remember(added.events.ids, batch.ids)
        added = replace(added, repeats=self._repeats(taken, added, envelopes, is_own))
        is_logged = _selection(is_own & ~added.repeats)
        self.changelog.add(added[is_logged], envelopes[is_logged])
        self.outcomes.read(self.on_progress, to_the_end=look_up)
        due_rows = added[_selection(is_due)]
        windows = self.store.read(due_rows) if is_due.any() else None
        result = pipeline.score(*due, datetime.now(UTC), windows)
        result = self._recent.added_to(result, self.store, due.decoded.batch, due_rows)
        now = time.time() if self.store.plan.clock.calendar else math.inf
        runs.expire(added.runs, added.events.times, now)
        return due.messages, result

    def _repeats(
        self, taken: DecodedBatch, added: AddedRows, envelopes: Envelopes, is_own: Flags
    ) -> Flags:
        repeats = added.repeats
        if len(self.owned) < self.feed.partition_count:
            repeats = self._repeat_choice.repeats(added, envelopes, is_own, time.monotonic())
        if (file := self.restored.file) is not None:
            # The file raised no alerts, so a transaction that it shares with the topic still may.
            repeats = repeats & ((added.runs != LIVE_RUN) | (added.events.times > file.until))
        for row in np.flatnonzero(repeats & is_own).tolist():
            message = taken.messages.record(taken.decoded.batch.positions[row])
            repeats[row] = UNSCORED not in message.headers
        return repeats

    def _has_event_time_moved(self, runs: Keys, times: Floats) -> bool:
        latest = {int(runs[row]): float(times[row]) for row in (0, -1) if len(runs)}
        before = self._looked_up_at
        if all(
            abs(at - before.get(run, math.inf)) <= LOOK_UP_EVENT_SECONDS
            for run, at in latest.items()
        ):
            return False
        self._looked_up_at = (before if len(before) < 100 else {}) | latest
        return True


def _ids_by_place(envelopes: Envelopes) -> Keys:
    """For messages without an id. They are never repeats of each other, as in a file."""
    places = (envelopes.offsets + 1) << 16 | envelopes.partitions
    return places.astype(np.uint64)


def _selection(rows: Flags) -> Flags | slice:
    """Selecting all rows with a slice copies nothing."""
    return slice(None) if rows.all() else rows
