"""The state of a scorer whose model or rules need history. It is restored after each rebalance."""

import logging
import math
import threading
import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice

from fraudstream.errors import FraudstreamError
from fraudstream.features.spec import DAY, spelt
from fraudstream.features.store import LIVE_RUN, FeatureStore
from fraudstream.kafka.interface import (
    MessageBatch,
    Offsets,
    RetriableError,
    StartOffsets,
    TransactionalProcessor,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.kafka.topics import outcomes_topic
from fraudstream.messages.record import Outgoing
from fraudstream.tables import Source
from fraudstream_consumer.dead_letters.retry_headers import RetryFilter
from fraudstream_consumer.processing import MessagePipeline, MessageResult
from fraudstream_consumer.state.assignment import Assignment
from fraudstream_consumer.state.blocks import OwnBlocks
from fraudstream_consumer.state.changelog_writer import ChangelogWriter
from fraudstream_consumer.state.history_file import is_file_block, read_history_file
from fraudstream_consumer.state.merged_feed import MergedFeed
from fraudstream_consumer.state.outcome_feed import OutcomeFeed
from fraudstream_consumer.state.restoring import Restored, restore
from fraudstream_consumer.state.state_topic import (
    FILE_KEY,
    NEW_GROUP,
    Checkpoint,
    Records,
    StateTopic,
)
from fraudstream_consumer.state.store import POLL_SECONDS, Scored, StateStore

log = logging.getLogger(__name__)

FILE_BLOCKS_AT_ONCE = 64
"""How many blocks of a history file go into one Kafka transaction."""
FAILURES = 3
"""After so many failures without a commit, reading the history again is no progress."""
WARNING_SECONDS = 60


class HistoryStateStore(StateStore):
    keeps_history = True
    stall_seconds = 900

    def __init__(
        self,
        retry_filter: RetryFilter,
        cluster: Cluster,
        lag_monitor: LagMonitor,
        group: str,
        history_file: Source | None,
        stop: threading.Event,
        *,
        only_for_rules: bool = False,
    ) -> None:
        """Rules can wait for their windows to fill. So a history that is `only_for_rules` begins
        wherever the group is, and begins again if it has a gap.
        """
        self._only_for_rules = only_for_rules
        super().__init__(retry_filter)
        self._cluster, self._lag_monitor, self._group = cluster, lag_monitor, group
        self._history_file, self._stop = history_file, stop
        self._topic = cluster.settings.topic
        self._state = StateTopic(cluster, group)
        self._start = StartOffsets()
        self._pipeline: MessagePipeline | None = None
        self._assignment: Assignment | None = None
        self._generation: int | None = None
        self._file_records: Records | None = None
        self._is_scoring = False
        self._limit = self._failures = self._commits = self._held_back = 0
        self._warning_due = 0.0

    def adjust_start(self, start: StartOffsets) -> StartOffsets:
        self._start = start
        if self._only_for_rules:
            return start
        earliest = self._cluster.offsets(self._topic, "earliest")
        if any(earliest.values()) and start.new_group and self._history_file is None:
            log.warning(
                "topic %s has deleted its oldest messages, so this new group's history may be too "
                "short: give --history FILE",
                self._topic,
            )
        return replace(start, fresh=earliest)

    def poll(
        self, processor: TransactionalProcessor, pipeline: MessagePipeline, limit: int
    ) -> MessageBatch:
        """The processor only keeps the group's membership. Another reader fetches the messages."""
        member = processor.poll(1, 0 if self._is_scoring else POLL_SECONDS)
        self._limit, self._is_scoring = limit, bool(member.positions)
        if member.positions is not None and member.generation != self._generation:
            processor.pause(member.positions)
            self.close()
            self._generation, self._pipeline = member.generation, pipeline
            if member.positions:
                self._restore(processor, pipeline, list(member.positions), member.generation)
        if self._assignment is None or not self._is_scoring:
            return member
        batch = self._assignment.feed.poll(limit)
        if batch.values:
            self._go_on()
        # Nothing can be taken out of the history, so other groups' retries must not enter it.
        return self._retry_filter.apply(batch)

    def score(self, batch: MessageBatch, pipeline: MessagePipeline) -> Scored:
        if self._assignment is None or not self._is_scoring:
            return batch, MessageResult.empty()
        if pipeline is not self._pipeline:
            self._change_model(self._assignment, pipeline)
        batch, result = self._assignment.score(batch, pipeline, self._limit)
        self._held_back += result.held_back
        if result.incomplete and time.monotonic() > self._warning_due:
            self._warning_due = time.monotonic() + WARNING_SECONDS
            log.warning(
                "the windows are still filling: %s of the last %s transactions were scored on a "
                "part of their history, and %s alerts have been held back so far; --history FILE "
                "loads the past at once",
                *(f"{result.incomplete:,}", f"{result.scored:,}", f"{self._held_back:,}"),
            )
        return batch, result

    def refused_outcomes(self, batch: MessageBatch) -> Scored | None:
        if self._assignment is None or not self._is_scoring:
            return None
        return self._assignment.refused_outcomes(batch)

    def refusal(self, pipeline: MessagePipeline) -> str | None:
        if self._only_for_rules:
            return super().refusal(pipeline) or self._other_time_column(pipeline)
        if pipeline.model_plan is None:
            return "has no history, but this group keeps one: start it under a new --group"
        if (assignment := self._assignment) is None or self._pipeline is None:
            return None
        slots, time_column = tuple(assignment.store.plan.slots), self._pipeline.card.roles.time
        kept = Checkpoint(position=0, time=time_column, slots=slots)
        lack = _what_is_lacking(pipeline, kept, assignment.store, assignment.restored)
        return lack and f"needs other history than this group keeps ({lack}): {NEW_GROUP}"

    def changes(self, positions: Offsets) -> list[Outgoing]:
        assert self._assignment is not None
        self._commits += 1
        if self._commits > 1:  # The commit before this one has succeeded.
            self._failures = 0
        return self._assignment.changelog.changes(positions, self._assignment.feed.positions)

    def reset(self) -> None:
        self.close()
        self._generation, self._is_scoring = None, False
        self._failures, self._commits = self._failures + 1, 0

    def close(self) -> None:
        assignment, self._assignment = self._assignment, None
        if assignment is not None:
            assignment.close()

    def _restore(
        self,
        processor: TransactionalProcessor,
        pipeline: MessagePipeline,
        owned: list[int],
        generation: int,
    ) -> None:
        cluster, state, card, started = self._cluster, self._state, pipeline.card, time.monotonic()
        cluster.require_topic(outcomes_topic(cluster.settings, card.history))
        look_up_committed = partial(cluster.committed, self._topic, self._group)
        committed, stored = look_up_committed(), state.read(self._go_on_or_stop)
        unstored = self._read_history_file(pipeline, stored[0])
        store, blocks = pipeline.new_store(), OwnBlocks(state.size_limit)
        restored = restore(stored, owned, store, blocks)
        if self._only_for_rules:
            starts = self._resume_for_rules(card.roles.time, store, restored, owned, committed)
        else:
            for partition in owned:
                checkpoint = restored.checkpoints.get(partition)
                self._require_in_step(partition, checkpoint, committed.get(partition))
                if checkpoint and (lack := _what_is_lacking(pipeline, checkpoint, store, restored)):
                    raise FraudstreamError(
                        f"group {self._group} keeps other history than this model needs ({lack}): "
                        f"{NEW_GROUP}"
                    )
            starts = self._starts(restored, owned)
        if restored.start is None:
            restored.start = dict(self._start.fresh)
        time_column = card.roles.time
        changelog = ChangelogWriter(state, store, restored, blocks, time_column, look_up_committed)
        refuse_from = None
        if 0 in owned:
            topic_id = cluster.topic_id(cluster.settings.outcomes_topic)
            refuse_from = changelog.refused_outcomes(topic_id)
        with ExitStack() as stack:
            feed = MergedFeed(cluster, starts)
            stack.callback(feed.close)
            outcomes = OutcomeFeed(
                cluster, store, restored.runs, card.roles, self._retry_filter, refuse_from
            )
            stack.pop_all()
        self._assignment = assignment = Assignment(
            *(owned, generation, store, restored, feed, outcomes, changelog),
            require_same_state_topic=state.require_same,
            on_progress=self._go_on_or_stop,
        )
        if unstored and 0 in owned:
            self._store_history_file(processor, assignment, unstored)
        elif events := sum(map(len, store.runs.values())):
            log.info(
                "restored the history of %s transactions from topic %s in %.1f s",
                *(f"{events:,}", state.name, time.monotonic() - started),
            )

    def _starts(self, restored: Restored, owned: Collection[int]) -> Offsets:
        """The changelog has what comes before each checkpoint, and the topic has the rest."""
        starts = dict(self._cluster.offsets(self._topic, "earliest"))
        for partition, checkpoint in restored.checkpoints.items():
            if partition in owned:
                starts[partition] = self._start.start(partition, checkpoint.position)
            elif partition in starts:
                starts[partition] = max(starts[partition], checkpoint.position)
        return dict.fromkeys(owned, 0) | starts

    def _resume_for_rules(
        self,
        time_column: str | None,
        store: FeatureStore,
        restored: Restored,
        owned: Collection[int],
        committed: Offsets,
    ) -> Offsets:
        """Where to read from. A history that has missed some transactions is dropped."""
        checkpoints, restored.start = restored.checkpoints, {}
        out_of_step = [
            p
            for p, each in checkpoints.items()
            if each.position < committed.get(p, 0)
            or (p in owned and each.position != committed.get(p))
        ]
        if out_of_step or any(each.time != time_column for each in checkpoints.values()):
            log.warning("the stored history is out of date, so the rules' windows start empty")
            for run, latest in restored.runs.latest.items():
                del store.runs[run]
                store.run(run).expired_until = latest
        starts = dict(self._starts(restored, owned))
        for p in starts.keys() - (checkpoints.keys() - out_of_step):
            starts[p] = self._start.start(p, committed.get(p))
        return starts

    def _other_time_column(self, pipeline: MessagePipeline) -> str | None:
        if self._pipeline is None or pipeline.card.roles.time == self._pipeline.card.roles.time:
            return None
        return f"has another time column than the one that the rules' windows use: {NEW_GROUP}"

    def _read_history_file(self, pipeline: MessagePipeline, first: Records) -> Records | None:
        """Add the file's records to those of the first partition, unless the group has a file.

        Each scorer reads the file itself until one has stored it, so that none has to wait.
        """
        if (source := self._history_file) is None:
            return None
        if FILE_KEY in first:
            if self._file_records is None:
                log.info("group %s has its --history already, so it is not read", self._group)
            self._history_file = self._file_records = None
            return None
        if self._file_records is None:
            self._file_records = read_history_file(
                source, pipeline, self._state.size_limit, self._go_on
            )
        left_over = dict.fromkeys(filter(is_file_block, first), b"")
        for key in left_over:
            del first[key]
        first |= self._file_records
        return left_over | self._file_records

    def _store_history_file(
        self, processor: TransactionalProcessor, assignment: Assignment, records: Records
    ) -> None:
        messages = (self._state.message(0, key, value or None) for key, value in records.items())
        while some := list(islice(messages, FILE_BLOCKS_AT_ONCE)):
            positions = assignment.positions
            processor.commit(some + self.changes(positions), positions)
            self._go_on_or_stop()
        assert self._history_file is not None and assignment.restored.file is not None
        rows, name = assignment.restored.file.rows, self._history_file.name
        log.info("loaded %s transactions of %s as history", f"{rows:,}", name)
        self._history_file = self._file_records = None

    def _change_model(self, assignment: Assignment, pipeline: MessagePipeline) -> None:
        assert pipeline.window_plan is not None
        if pipeline.window_plan.label_delay != assignment.store.plan.label_delay:
            raise RetriableError("the new model has another label delay: restoring the history")
        assignment.store.define(pipeline.window_plan)
        assignment.feed.held.decode_again(pipeline)
        self._pipeline = pipeline

    def _go_on(self) -> None:
        if self._failures < FAILURES:
            self._lag_monitor.progressed()

    def _go_on_or_stop(self) -> None:
        """Called between the batches of a long read."""
        if self._stop.is_set():
            raise RetriableError("asked to stop")
        self._go_on()

    def _require_in_step(self, partition: int, found: Checkpoint | None, at: int | None) -> None:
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


def _what_is_lacking(
    pipeline: MessagePipeline, kept: Checkpoint, store: FeatureStore, restored: Restored
) -> str | None:
    """Why the kept events cannot fill the model's windows. Those of rules can fill later."""
    if not restored.runs.latest or pipeline.model_plan is None:
        return None
    needed = FeatureStore(pipeline.model_plan)
    if pipeline.card.roles.time != kept.time:
        return f"the history is ordered by the column {kept.time}"
    if slots := [slot.text for name, slot in needed.plan.slots.items() if name not in kept.slots]:
        return f"the stored transactions lack {', '.join(slots)}"
    seconds = needed.run(LIVE_RUN).retention - DAY
    for run, latest in restored.runs.latest.items():
        if (span := latest - store.run(run).expired_until) < seconds:
            days = math.floor(span / DAY) * DAY
            return f"its windows need {spelt(seconds)} of transactions, and {spelt(days)} are kept"
    return None
