"""Sends a feed to the transactions topic, on schedule."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain

import numpy as np

from fraudstream.codecs.encoding import ENCODERS, AvroEncoder, MessageEncoder
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import Writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.registry import has_registry, register_schema
from fraudstream.kafka.schemas import publish_schema
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import outcomes_topic, transactions_topic
from fraudstream.messages.run import replay_headers
from fraudstream_producer.feed import Feed, FeedBatch
from fraudstream_producer.outcomes import OutcomeQueue
from fraudstream_producer.pacing import LONGEST_WAIT, AtRate, AtSpeed, Pace, Seconds, when_due
from fraudstream_producer.progress import ReplayProgress, ResumePoint


class Replay:
    """One run. Its attributes may be read from other threads, and after a failure too."""

    def __init__(
        self,
        settings: KafkaSettings,
        feed: Feed,
        run: str,
        *,
        speed: float = 1.0,
        rate: float | None = None,
        wire_format: str = "json",
        schema_registry: str | None = None,
        label_delay: float | None = None,
        already_sent: int = 0,
    ) -> None:
        self._settings = settings
        self._feed = feed
        self._run = run
        self._format = wire_format
        self._registry = schema_registry
        self.label_delay = label_delay
        self._outcomes: OutcomeQueue | None = None
        self._already_sent = already_sent
        self._rows_read = 0
        self._rows_flushed = already_sent
        self._clock = -math.inf
        self._speed = speed
        self._rate = math.inf if speed == math.inf else rate
        self.progress = ReplayProgress(feed.selection.start)
        self.complete = False

    @property
    def outcomes(self) -> int:
        return self._outcomes.acknowledged - self._outcomes.withheld if self._outcomes else 0

    def resume_point(self) -> ResumePoint:
        sent, queue = self._already_sent + self.progress.contiguous, self._outcomes
        if queue and (waiting := queue.next_position) and queue.acknowledged <= sent:
            return ResumePoint(waiting, queue.acknowledged, sent - queue.acknowledged)
        if not self.progress.contiguous:
            return ResumePoint(self._feed.selection.start, 0, self._already_sent)
        return ResumePoint(self.progress.next_position, sent, 0)

    def duration(self) -> float | None:
        """How long one lap takes at the given speed. This reads the file. `None` if unknown."""
        if self._rate is not None or (span := self._feed.time_span()) is None:
            return None
        return (span + (self.label_delay or 0)) / self._speed

    def run(self, stop: threading.Event, on_start: Callable[[], None] = lambda: None) -> None:
        """Send until the feed ends or `stop` is set; either way, wait for the broker's answers.

        `on_start` is called once the file and the cluster have been checked.
        """
        settings = self._settings
        with ExitStack() as stack:
            batches = stack.enter_context(closing(iter(self._feed)))
            first = next(batches, None)
            if first is None:
                self.complete = True
                return
            pace = self._pace(first)
            history = self._feed.history
            if history and self.label_delay is None and first.rows.labels is not None:
                self.label_delay = history.label_delay
            if self._already_sent and self.label_delay is None:
                raise UsageError(
                    "--already-sent needs outcomes to send: give --label-delay, or use --start-row"
                )
            if self.label_delay is not None and first.rows.labels is None:
                raise UsageError(
                    f"{first.table.name} has no labels to publish: name their column with --label"
                )
            encoder = ENCODERS[self._format](first.table.columns, self._run, first.table.optional)
            with closing(Cluster(settings)) as cluster:
                cluster.ensure_topics(transactions_topic(settings, history))
                if isinstance(encoder, AvroEncoder):
                    self._publish_schema(cluster, encoder, first)
                if self.label_delay is not None:
                    cluster.ensure_topics(outcomes_topic(settings, history))
            headers = replay_headers(self._run)
            writer = stack.enter_context(closing(open_writer(settings, settings.topic, headers)))
            if self.label_delay is not None:
                labels = stack.enter_context(
                    closing(open_writer(settings, settings.outcomes_topic, headers))
                )
                await_rows = partial(self._await_rows, writer)
                self._outcomes = OutcomeQueue(labels, self._run, self.label_delay, await_rows)
            on_start()
            self.progress.started = time.monotonic()
            try:
                sent_all = all(
                    self._send(writer, encoder, batch, pace, stop)
                    for batch in chain([first], batches)
                )
                writer.flush()
                self.progress.update(writer)
                self.complete = sent_all and self._send_last_outcomes(pace, stop)
            except FraudstreamError:
                with suppress(FraudstreamError):
                    writer.flush()
                raise
            finally:
                self.progress.update(writer)

    def _publish_schema(self, cluster: Cluster, encoder: AvroEncoder, first: FeedBatch) -> None:
        schema = encoder.schema(first.data())
        if has_registry(self._settings, self._registry):
            encoder.schema_id = register_schema(self._settings, self._registry, schema.text)
        else:
            publish_schema(cluster, schema)

    def _pace(self, first: FeedBatch) -> Pace:
        if self._rate is not None:
            return AtRate(self._rate)
        if first.rows.times is None:
            raise UsageError(
                f"{first.table.name} has no time column to take the pace from: "
                "give --rate N or --speed max, or name the column with --time"
            )
        return AtSpeed(self._speed)

    def _send(
        self,
        writer: Writer,
        encoder: MessageEncoder,
        batch: FeedBatch,
        pace: Pace,
        stop: threading.Event,
    ) -> bool:
        """Returns False if `stop` was set before the end of the batch."""
        before, self._rows_read = self._rows_read, self._rows_read + len(batch.rows)
        skipped = min(len(batch.rows), max(0, self._already_sent - before))
        rows, entities = batch.rows[skipped:], batch.table.roles.entities
        due = self.progress.started + pace.due(len(rows), rows.times) if len(rows) else np.empty(0)
        clock = self._queue_outcomes(batch, due)[skipped:]
        if not len(rows):
            return True
        ids = rows.ids.tolist()
        values = encoder.encode(ids, batch.data(slice(skipped, None)))
        entity_ids = rows.field(entities[0]).tolist() if entities else ids
        keys = [(entity_id or own).encode() for entity_id, own in zip(entity_ids, ids, strict=True)]
        self.progress.expect(batch.lap, rows.positions)
        for now, sent, end in when_due(due):
            if self._outcomes and sent == end:
                reached = pace.time_at(now - self.progress.started)
                self._outcomes.release(reached, before + skipped + sent)
            while sent < end and not stop.is_set():
                ready = min(end, self._next_outcome(clock, sent))
                if self._outcomes:
                    self._outcomes.release(clock[ready - 1], before + skipped + sent)
                writer.send(keys[sent:ready], values[sent:ready])
                sent = ready
            self.progress.update(writer)
            if stop.is_set() and sent < len(rows):
                return False
        selection = self._feed.selection
        if selection.limit:
            self.progress.fraction = self.progress.acknowledged / selection.limit
        elif not selection.loop:
            self.progress.fraction = batch.table.fraction_read()
        return True

    def _next_outcome(self, clock: Seconds, row: int) -> int:
        """The first row that must wait until the outcome of `row` has been published.

        A scorer must find each outcome before any later transaction. Without a delay no row has
        to wait, because no model with history has a delay of 0.
        """
        if not self.label_delay:
            return len(clock)
        return max(row + 1, int(clock.searchsorted(clock[row] + self.label_delay)))

    def _await_rows(self, writer: Writer, count: int) -> None:
        """Only a flush proves that the broker has the rows of every partition."""
        if count > self._rows_flushed:
            writer.flush()
            self.progress.update(writer)
            self._rows_flushed = self._already_sent + self.progress.contiguous

    def _queue_outcomes(self, batch: FeedBatch, due: Seconds) -> Seconds:
        """Returns the feed's clock at each row. A file without times uses the wall clock."""
        times = batch.rows.times
        if times is None:
            waits = np.maximum(0, due - time.monotonic())
            times = time.time() + np.pad(waits, (len(batch.rows) - len(due), 0))
        clock = np.maximum(np.maximum.accumulate(times), self._clock)
        self._clock = clock[-1]
        if self._outcomes:
            self._outcomes.add(batch, clock)
        return clock

    def _send_last_outcomes(self, pace: Pace, stop: threading.Event) -> bool:
        """With a rate, event time stops at the last row, so these outcomes are sent at once."""
        if self._outcomes is None:
            return True
        pace.due(1, np.array([self._clock]))  # Starts the pace, if every row was sent before.
        while True:
            elapsed = time.monotonic() - self.progress.started
            self._outcomes.release(math.inf if self._rate else pace.time_at(elapsed))
            if self._outcomes.next_position is None:
                return True
            if stop.wait(LONGEST_WAIT / 4):
                return False
