"""Decides when the scorer commits, and counts what it has committed."""

import time
from collections.abc import Mapping

from fraudstream.card import Card
from fraudstream.kafka.deadline import in_background
from fraudstream.kafka.interface import Batch, Offsets, Outgoing, Pipe
from fraudstream.kafka.watch import Watch
from fraudstream.statistics import HEARTBEAT_SECONDS
from fraudstream_consumer.judging import Judgement
from fraudstream_consumer.memory import Memory
from fraudstream_consumer.publishing import Publisher
from fraudstream_consumer.status import Progress
from fraudstream_consumer.tally import Identity, Tally

COMMIT_SECONDS = 0.2
"""How long offsets may wait when there is nothing to publish with them."""


class Committer:
    """Commits a batch at once if it has anything to publish, and otherwise with a later one.

    Scoring again a batch that published nothing doubles nothing, and the transactions saved are
    most of a lightly loaded scorer's work. Every commit carries the statistics of its batches.
    """

    def __init__(
        self,
        pipe: Pipe,
        publisher: Publisher,
        watch: Watch,
        who: Identity,
        progress: Progress,
        memory: Memory,
    ) -> None:
        self._memory = memory
        self._pipe = pipe
        self._publisher = publisher
        self._watch = watch
        self._who = who
        self._progress = progress
        self._generation = -1
        self._committed: Offsets = {}
        self._tallies: list[Tally] = []
        """More than one if the model was changed since the last commit."""
        self._due = self._heartbeat = 0.0

    def commit(
        self,
        batch: Batch,
        card: Card,
        judgement: Judgement,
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
            self._tallies.append(Tally(card))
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
