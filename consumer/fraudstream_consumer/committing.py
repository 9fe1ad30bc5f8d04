"""Decides when the scorer commits, and what goes into each Kafka transaction."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fraudstream.kafka.interface import MessageBatch, Offsets, TransactionalProcessor
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.messages.record import Outgoing
from fraudstream.messages.rules import RulesInUse
from fraudstream.messages.statistics import HEARTBEAT_SECONDS
from fraudstream.model.card import ModelCard
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.state.store import StateStore
from fraudstream_consumer.telemetry.rule_counts import RuleCollector
from fraudstream_consumer.telemetry.statistics import ScorerIdentity, StatisticsCollector
from fraudstream_consumer.telemetry.status import Progress

COMMIT_SECONDS = 0.2
"""How long offsets may wait when there is nothing to publish with them."""


@dataclass
class Committer:
    """Commits a batch at once if it has alerts or dead letters, and otherwise with a later batch.

    Scoring a batch again is harmless if it published nothing, and fewer transactions save most of
    a lightly loaded scorer's work. After a failed commit, use a new processor and a new committer.
    """

    processor: TransactionalProcessor
    publisher: Publisher
    lag_monitor: LagMonitor
    state: StateStore
    identity: ScorerIdentity
    progress: Progress
    clock: Callable[[], float] = time.monotonic

    _generation: int = -1
    _positions: Offsets | None = None
    _committed: Offsets = field(default_factory=dict)
    _messages: list[Outgoing] = field(default_factory=list)
    _collectors: list[StatisticsCollector] = field(default_factory=list)
    """One for each model that was in use since the last commit."""
    _rules: RuleCollector = field(default_factory=RuleCollector)
    _commit_due: float = 0
    _heartbeat_due: float = 0

    def add(self, batch: MessageBatch, card: ModelCard, result: MessageResult) -> None:
        """Add a batch's alerts, dead letters and counts to the next transaction."""
        if batch.generation != self._generation:
            # After a rebalance, everything that was not committed is read again.
            self._generation, self._committed, self._messages = batch.generation, {}, []
            self.progress.positions = {}
            for collector in self._collectors:
                collector.clear_counts()
            self._rules.clear_counts()
        if not self._collectors or self._collectors[-1].card is not card:
            self._collectors.append(StatisticsCollector(card))
        self._collectors[-1].add(batch, result, time.time())
        self._rules.add(result.rules)
        self._messages += self.publisher.messages(batch, result)
        self._positions = batch.positions

    def commit_if_due(
        self,
        refused_model: str | None,
        feed_problems: Mapping[str, str],
        rules: RulesInUse | None = None,
        *,
        last: bool = False,
    ) -> None:
        """An idle scorer still commits every few seconds, so that its statistics show it is alive.

        Nothing is committed while the scorer has no partitions.
        """
        positions, now = self._positions, self.clock()
        moved = bool(positions) and positions != self._committed
        heartbeat = last or now >= self._heartbeat_due
        if not moved:
            self.lag_monitor.no_progress(positions)
        if positions and (self._messages or heartbeat or (moved and now >= self._commit_due)):
            self._commit(positions, refused_model, feed_problems, rules, heartbeat, last)
            if moved:
                self.lag_monitor.progressed()

    def _commit(
        self,
        positions: Offsets,
        refused_model: str | None,
        feed_problems: Mapping[str, str],
        rules: RulesInUse | None,
        heartbeat: bool,
        last: bool,
    ) -> None:
        # The answer arrives while the transaction is being written, so alerts do not wait for it.
        require_same_topic = self.lag_monitor.start_topic_check()
        lag, with_drift = self.lag_monitor.lag(positions), heartbeat or len(self._collectors) > 1
        reports = [
            collector.report(
                self.identity,
                time.time(),
                lag,
                refused_model,
                feed_problems,
                with_drift=with_drift,
                stopped=last,
            )
            for collector in self._collectors
        ]
        if rules is not None:
            reports = [self._rules.added_to(each, rules, heartbeat=heartbeat) for each in reports]
        statistics = map(self.publisher.statistics, reports)
        messages = [*self._messages, *statistics, *self.state.changes(positions)]
        self.processor.commit(messages, positions, require_same_topic)
        self.progress.add(reports, positions)
        self._committed, self._messages, self._collectors = positions, [], self._collectors[-1:]
        self._commit_due = self.clock() + COMMIT_SECONDS
        if heartbeat:
            self._heartbeat_due = self.clock() + HEARTBEAT_SECONDS
