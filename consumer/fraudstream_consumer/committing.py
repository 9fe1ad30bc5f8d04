"""Decides when the scorer commits, and counts what it has committed."""

import time
from collections.abc import Mapping

from fraudstream.deadline import in_background
from fraudstream.kafka.interface import MessageBatch, Offsets, TransactionalProcessor
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.messages.record import Outgoing
from fraudstream.messages.statistics import HEARTBEAT_SECONDS
from fraudstream.model.card import ModelCard
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.state.store import StateStore
from fraudstream_consumer.telemetry.statistics import ScorerIdentity, StatisticsCollector
from fraudstream_consumer.telemetry.status import Progress

COMMIT_SECONDS = 0.2
"""How long offsets may wait when there is nothing to publish with them."""


class Committer:
    """Commits a batch at once if it has anything to publish, and otherwise with a later one.

    Scoring again a batch that published nothing doubles nothing, and the transactions saved are
    most of a lightly loaded scorer's work. Every commit carries the statistics of its batches.
    """

    def __init__(
        self,
        pipe: TransactionalProcessor,
        publisher: Publisher,
        watch: LagMonitor,
        who: ScorerIdentity,
        progress: Progress,
        memory: StateStore,
    ) -> None:
        self._memory = memory
        self._pipe = pipe
        self._publisher = publisher
        self._watch = watch
        self._who = who
        self._progress = progress
        self._generation = -1
        self._committed: Offsets = {}
        self._tallies: list[StatisticsCollector] = []
        """More than one if the model was changed since the last commit."""
        self._due = self._heartbeat = 0.0

    def commit(
        self,
        batch: MessageBatch,
        card: ModelCard,
        judgement: MessageResult,
        refused: str | None,
        feed_problems: Mapping[str, str],
        *,
        last: bool,
    ) -> None:
        if batch.generation != self._generation:  # Uncommitted work will be read again.
            self._generation, self._committed = batch.generation, {}
            for tally in self._tallies:
                tally.clear_counts()
            self._progress.positions = {}
        if not self._tallies or self._tallies[-1].card is not card:
            self._tallies.append(StatisticsCollector(card))
        self._tallies[-1].add(batch, judgement, time.time())
        messages = self._publisher.messages(batch, judgement)
        positions, now = batch.positions, time.monotonic()
        moved = bool(positions) and positions != self._committed
        beat = last or now >= self._heartbeat
        if not moved:
            self._watch.found_nothing(positions)
        if positions and (messages or beat or (moved and now >= self._due)):
            self._commit(messages, positions, refused, feed_problems, beat)
            if moved:
                self._watch.progressed()

    def _commit(
        self,
        messages: list[Outgoing],
        positions: Offsets,
        refused: str | None,
        feed_problems: Mapping[str, str],
        beat: bool,
    ) -> None:
        # The answer arrives while the transaction is being written, so alerts do not wait for it.
        same_topic = in_background(self._watch.require_same_topic)
        lag, tallies = self._watch.lag(positions), self._tallies
        reports = [
            tally.report(
                self._who,
                time.time(),
                lag,
                refused,
                feed_problems,
                sighted=beat or len(tallies) > 1,
            )
            for tally in tallies
        ]
        statistics = map(self._publisher.statistics, reports)
        self._pipe.commit(
            [*messages, *statistics, *self._memory.changes(positions)], positions, same_topic.result
        )
        self._progress.add(reports, positions)
        self._committed, self._tallies = positions, tallies[-1:]
        self._due = time.monotonic() + COMMIT_SECONDS
        if beat:
            self._heartbeat = time.monotonic() + HEARTBEAT_SECONDS
