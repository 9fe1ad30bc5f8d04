"""Sends a feed to the transactions topic, on schedule."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.codecs.encoding import ENCODERS, Encoder
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import Writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.schemas import publish_schema
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import outcomes_topic, transactions_topic
from fraudstream_producer.feed import Feed, Place, Stretch
from fraudstream_producer.outbox import Outbox
from fraudstream_producer.pacing import AtRate, AtSpeed, Pace, Seconds

SHORTEST_WAIT = 0.001
LONGEST_WAIT = 0.2


class Resumption(NamedTuple):
    """Where another process must begin, for no row and no outcome to be lost."""

    place: Place
    rows_before: int
    already_sent: int
    """Rows from there on that lack only their outcome."""


class Replay:
    """One run. Its attributes may be read from other threads, and hold after a failure too."""

    def __init__(
        self,
        settings: KafkaSettings,
        feed: Feed,
        run: str,
        *,
        speed: float = 1.0,
        rate: float | None = None,
        wire_format: str = "json",
        label_delay: float | None = None,
        already_sent: int = 0,
    ) -> None:
        self._settings = settings
        self._feed = feed
        self._run = run
        self._format = wire_format
        self.label_delay = label_delay
        self._outbox: Outbox | None = None
        self._already_sent = already_sent
        self._rows_read = 0
        self._rows_flushed = already_sent
        self._clock = -math.inf
        self._speed = speed
        self._rate = math.inf if speed == math.inf else rate
        self._unacknowledged: deque[tuple[int, NDArray[np.int64]]] = deque()
        self._started = 0.0
        self.acknowledged = 0
        self.unbroken = 0
        """Rows acknowledged with no gap before them."""
        self._after_unbroken = feed.selection.start
        self.fraction: float | None = None
        self.seconds = 0.0
        self.complete = False

    @property
    def outcomes(self) -> int:
        return self._outbox.acknowledged - self._outbox.still_open if self._outbox else 0

    def resumption(self) -> Resumption:
        sent = self._already_sent + self.unbroken
        outbox = self._outbox
        if outbox and (held := outbox.next_place) and outbox.acknowledged <= sent:
            return Resumption(held, outbox.acknowledged, sent - outbox.acknowledged)
        if not self.unbroken:
            return Resumption(self._feed.selection.start, 0, self._already_sent)
        return Resumption(self._after_unbroken, sent, 0)

    def duration(self) -> float | None:
        """How long one pass takes at the rows' own pace. Reads the file; `None` if it cannot."""
        if self._rate is not None or not self._feed.rereadable:
            return None
        selection = self._feed.selection
        pace, left, last = AtSpeed(self._speed), selection.limit or math.inf, 0.0
        for rows in self._feed.survey():
            if rows.times is None:
                return None
            times = rows.times[rows.positions >= selection.start.row][: int(min(left, len(rows)))]
            if len(times):
                last = pace.due(len(times), times)[-1]
            left -= len(times)
            if not left:
                break
        return float(last) + (self.label_delay or 0) / self._speed

    def run(self, stop: threading.Event, on_start: Callable[[], None] = lambda: None) -> None:
        """Send until the feed ends or `stop` is set; either way, wait for the broker's answers.

        `on_start` is called once the file and the cluster have been found in order.
        """
        settings = self._settings
        with ExitStack() as stack:
            stretches = stack.enter_context(closing(iter(self._feed)))
            first = next(stretches, None)
            if first is None:
                self.complete = True
                return
            pace = self._pace(first)
            history = self._feed.history
            if history and self.label_delay is None and first.rows.labels is not None:
                self.label_delay = history.label_delay
            if self._already_sent and self.label_delay is None:
                raise UsageError(
                    "--already-sent is for outcomes: give --label-delay, or use --start-row"
                )
            if self.label_delay is not None and first.rows.labels is None:
                raise UsageError(
                    f"{first.table.name} has no labels to publish: name their column with --label"
                )
            encoder = ENCODERS[self._format](first.table.columns, self._run, first.table.optional)
            schema = encoder.schema(first.data())
            with closing(Cluster(settings)) as cluster:
                cluster.ensure_topics(transactions_topic(settings, history))
                if schema is not None:
                    publish_schema(cluster, schema)
                if self.label_delay is not None:
                    cluster.ensure_topics(outcomes_topic(settings, history))
            writer = stack.enter_context(closing(open_writer(settings, settings.topic)))
            if self.label_delay is not None:
                labels = stack.enter_context(
                    closing(open_writer(settings, settings.outcomes_topic))
                )
                await_rows = partial(self._await_rows, writer)
                self._outbox = Outbox(labels, self._run, self.label_delay, await_rows)
            on_start()
            self._started = time.monotonic()
            try:
                sent_all = all(
                    self._send(writer, encoder, stretch, pace, stop)
                    for stretch in chain([first], stretches)
                )
                writer.flush()
                self._count(writer)
                self.complete = sent_all and self._send_last_outcomes(pace, stop)
            except FraudstreamError:
                with suppress(FraudstreamError):
                    writer.flush()
                raise
            finally:
                self._count(writer)

    def _pace(self, first: Stretch) -> Pace:
        if self._rate is not None:
            return AtRate(self._rate)
        if first.rows.times is None:
            raise UsageError(
                f"{first.table.name} has no time column to keep pace with: "
                "give --rate N or --speed max, or name the column with --time"
            )
        return AtSpeed(self._speed)

    def _send(
        self,
        writer: Writer,
        encoder: Encoder,
        stretch: Stretch,
        pace: Pace,
        stop: threading.Event,
    ) -> bool:
        """False if stopped before the stretch's end."""
        before, self._rows_read = self._rows_read, self._rows_read + len(stretch.rows)
        skipped = min(len(stretch.rows), max(0, self._already_sent - before))
        rows, entities = stretch.rows[skipped:], stretch.table.roles.entities
        due = self._started + pace.due(len(rows), rows.times) if len(rows) else np.empty(0)
        clock = self._hold_outcomes(stretch, due)[skipped:]
        if not len(rows):
            return True
        ids = rows.ids.tolist()
        values = encoder.encode(ids, stretch.data(slice(skipped, None)))
        owners = rows.field(entities[0]).tolist() if entities else ids
        keys = [(owner or own).encode() for owner, own in zip(owners, ids, strict=True)]
        self._unacknowledged.append((stretch.lap, rows.positions))
        sent = 0
        while sent < len(rows):
            if stop.is_set():
                return False
            now = time.monotonic()
            ready = int(due.searchsorted(now, "right"))
            if self._outbox:
                # A scorer must find each outcome before any later transaction. So a row waits if
                # an outcome is due before it, and that outcome's own row is not yet sent.
                # Without a delay there is no need: no model with history has a delay of 0.
                if self.label_delay:
                    first_outcome = int(clock.searchsorted(clock[sent] + self.label_delay))
                    ready = min(ready, max(sent + 1, first_outcome))
                reached = clock[ready - 1] if ready > sent else pace.time_at(now - self._started)
                self._outbox.release(reached, before + skipped + sent)
            if ready > sent:
                writer.send(keys[sent:ready], values[sent:ready])
                sent = ready
            else:
                time.sleep(min(max(due[sent] - now, SHORTEST_WAIT), LONGEST_WAIT))
            self._count(writer)
        selection = self._feed.selection
        if selection.limit:
            self.fraction = self.acknowledged / selection.limit
        elif not selection.loop:
            self.fraction = stretch.table.fraction_read()
        return True

    def _await_rows(self, writer: Writer, count: int) -> None:
        """Only a flush proves that the broker has the rows of every partition."""
        if count > self._rows_flushed:
            writer.flush()
            self._count(writer)
            self._rows_flushed = self._already_sent + self.unbroken

    def _hold_outcomes(self, stretch: Stretch, due: Seconds) -> Seconds:
        """Returns the feed's clock at each row. A file without times goes by the wall clock."""
        times = stretch.rows.times
        if times is None:
            waits = np.maximum(0, due - time.monotonic())
            times = time.time() + np.pad(waits, (len(stretch.rows) - len(due), 0))
        clock = np.maximum(np.maximum.accumulate(times), self._clock)
        self._clock = clock[-1]
        if self._outbox:
            self._outbox.hold(stretch, clock)
        return clock

    def _send_last_outcomes(self, pace: Pace, stop: threading.Event) -> bool:
        """A rate gives no pace to time after the last row, so then they all go at once."""
        if self._outbox is None:
            return True
        pace.due(1, np.array([self._clock]))  # Starts the pace, if every row was sent before.
        while True:
            elapsed = time.monotonic() - self._started
            self._outbox.release(math.inf if self._rate else pace.time_at(elapsed))
            if self._outbox.next_place is None:
                return True
            if stop.wait(LONGEST_WAIT / 4):
                return False

    def _count(self, writer: Writer) -> None:
        self.acknowledged, unbroken = writer.delivery()
        self.seconds = time.monotonic() - self._started
        while self.unbroken < unbroken:
            lap, numbers = self._unacknowledged.popleft()
            done, rest = numbers[: unbroken - self.unbroken], numbers[unbroken - self.unbroken :]
            self.unbroken += len(done)
            self._after_unbroken = Place(int(done[-1]) + 1, lap)
            if len(rest):
                self._unacknowledged.appendleft((lap, rest))
