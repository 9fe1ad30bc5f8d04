"""Says which records of the state topic go into each of a scorer's Kafka transactions."""

import math
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from fraudstream.features.store import AddedRows, FeatureStore
from fraudstream.kafka.interface import Offsets
from fraudstream.messages.record import Outgoing, Record
from fraudstream_consumer.state.blocks import Change, OwnBlocks
from fraudstream_consumer.state.held import Envelopes
from fraudstream_consumer.state.restoring import Restored
from fraudstream_consumer.state.state_topic import START_KEY, Checkpoint, StateTopic, checkpoint_key

COMMITTED_SECONDS = 5
"""How often the other scorers' offsets are looked up, while blocks wait to be deleted."""


class ChangelogWriter:
    """Writes the events and the checkpoints of the partitions that this scorer owns."""

    def __init__(
        self,
        topic: StateTopic,
        store: FeatureStore,
        restored: Restored,
        blocks: OwnBlocks,
        time_column: str | None,
        look_up_committed: Callable[[], Offsets],
    ) -> None:
        self._topic, self._store, self._blocks = topic, store, blocks
        self._runs, self._start = restored.runs, restored.start
        self._checkpoints = dict(restored.checkpoints)
        self._time_column, self._look_up_committed = time_column, look_up_committed
        self._expired: dict[int, float] = {}
        self._deleted = self._expired_in_memory()
        """Only this goes into checkpoints. A slower scorer still needs what this one has freed."""
        self._evicted: set[int] = set()
        self._committed_due = 0.0
        first = restored.checkpoints.get(0)
        self._outcomes = (first.outcomes_topic_id, first.outcomes) if first else ("", {})

    def add(self, added: AddedRows, envelopes: Envelopes) -> None:
        for run, events in added.events_by_run():
            of_run = envelopes if len(events) == len(envelopes) else envelopes[added.runs == run]
            self._blocks.add(run, events, of_run.partitions, of_run.offsets)

    def evict(self, runs: list[int]) -> None:
        self._evicted.update(runs)

    def refused_outcomes(self, topic_id: str) -> Offsets:
        """The offsets up to which the bad outcomes of this topic have become dead letters."""
        return self._outcomes[1] if self._outcomes[0] in (topic_id, "") or not topic_id else {}

    def add_refused_outcomes(self, topic_id: str, records: list[Record]) -> None:
        offsets = {record.partition: record.offset + 1 for record in records}
        self._outcomes = topic_id, {**self.refused_outcomes(topic_id), **offsets}

    def changes(self, own: Offsets, followed: Offsets) -> list[Outgoing]:
        """`own` are the offsets that are committed, and `followed` those of all partitions."""
        changes = self._blocks.changes()
        self._retire({p: at for p, at in followed.items() if p not in own})
        if self._blocks.has_obsolete and own.keys() >= followed.keys():
            changes += self._blocks.tombstones(own)
        elif self._blocks.has_obsolete and time.monotonic() > self._committed_due:
            self._committed_due = time.monotonic() + COMMITTED_SECONDS
            changes += self._blocks.tombstones(self._look_up_committed())
        self._deleted = self._blocks.deleted_until or self._deleted
        # A checkpoint comes after its blocks, so whoever has read it has read them too.
        for partition, position in own.items():
            changes += self._checkpoint(partition, position)
        return [self._topic.message(*change) for change in changes]

    def _expired_in_memory(self) -> dict[int, float]:
        stores = self._store.runs.items()
        return {run: each.expired_until for run, each in stores if each.expired_until > -math.inf}

    def _retire(self, others: Offsets) -> None:
        expired, evicted = self._expired_in_memory(), self._evicted
        if evicted or expired != self._expired:
            until = expired | {run: math.inf for run in evicted if run not in self._runs.latest}
            self._blocks.retire(
                lambda block: block.latest <= until.get(self._runs.resolved(block.run), -math.inf),
                others,
                expired,
            )
            self._expired, self._evicted = expired, set()

    def _checkpoint(self, partition: int, position: int) -> list[Change]:
        old = self._checkpoints.get(partition)
        topic_id, outcomes = self._outcomes if partition == 0 else ("", {})
        new = self._checkpoints[partition] = replace(
            old or Checkpoint(position=position),
            position=position,
            time=self._time_column,
            slots=tuple(self._store.plan.slots),
            expired=self._deleted,
            adopted=self._runs.adopted,
            outcomes_topic_id=topic_id,
            outcomes=outcomes,
        )
        if new == old:
            return []
        key = checkpoint_key(partition, self._topic.partitions)
        first = [] if old else [Change(partition, START_KEY, msgspec.json.encode(self._start))]
        return [*first, Change(partition, key, msgspec.json.encode(new))]
