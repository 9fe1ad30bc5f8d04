"""Reads the transactions and the outcomes to their ends, and writes one labelled table."""

import logging
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np
import pyarrow as pa

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.roles import Roles
from fraudstream.batch.time_range import TimeRange
from fraudstream.codecs.decoding import Decoder
from fraudstream.codecs.outcomes import decode_outcomes
from fraudstream.codecs.registry_reader import RegistryReader
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.spec import DEFAULT_LABEL_DELAY
from fraudstream.kafka.interface import MessageBatch, RetriableError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import TopicReader, open_topic
from fraudstream.kafka.registry import SchemaFinder
from fraudstream.kafka.schemas import PublishedSchemas
from fraudstream.messages.outcome import OLD_FEED
from fraudstream.messages.run import is_from_replay
from fraudstream.model.card import ModelCard
from fraudstream.tables.writing import table_writer
from fraudstream_consumer.export.columns import Columns
from fraudstream_consumer.export.spill import (
    LabelSettings,
    Spill,
    SpilledOutcome,
    SpilledTransaction,
)

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping

log = logging.getLogger(__name__)

LIVE = ""
READ_LIMIT = 5000
ROWS_AT_ONCE = 16_384
OUTAGE_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class ExportOptions:
    roles: Roles = field(default_factory=Roles)
    period: TimeRange = field(default_factory=TimeRange)
    runs: tuple[str, ...] = ()
    label_delay: float | None = None
    mapping: "FieldMapping | None" = None
    schema_registry: str | None = field(default=None, repr=False)


@dataclass
class ExportCounts:
    rows: int = 0
    frauds: int = 0
    unlabelled: int = 0
    repeats: int = 0
    unreadable: int = 0
    """Messages on either topic that a scorer would send to the dead-letter topic."""


class Exporter:
    """It joins no group and commits nothing."""

    def __init__(self, cluster: Cluster, card: ModelCard | None, options: ExportOptions) -> None:
        self._cluster, self._card, self._options = cluster, card, options
        self._topic = cluster.settings.topic
        self._latest: dict[str, float] = {}
        """The time of each run's latest transaction."""
        self._in_period: Counter[str] = Counter()
        self._replays: set[str] = set()
        self._first_fault = ""
        self._reader: TopicReader | None = None
        self.counts = ExportCounts()
        self.messages_read = 0

    def run(self, out: Path) -> ExportCounts:
        """The file appears only when it is complete."""
        cluster, options = self._cluster, self._options
        if not cluster.has_topic(self._topic):
            raise FraudstreamError(f"there is no topic {self._topic}: name it with --topic")
        schemas = SchemaFinder(cluster.settings, options.schema_registry, self._wait_out)
        new_decoder = partial(
            Decoder,
            # Each new decoder begins without schemas, so it is given all of them.
            new_schemas=lambda: PublishedSchemas(cluster).new(),
            formats=[RegistryReader(schemas.find)],
            mapping=options.mapping,
        )
        columns = Columns(self._card, options.roles, new_decoder)
        try:
            with closing(schemas), table_writer(out) as write, closing(Spill()) as spill:
                for messages in self._read(self._topic):
                    spill.add_transactions(self._transactions(messages, columns))
                runs = self._chosen_runs()
                self._read_outcomes(spill, columns, runs)
                self._write(spill, columns, runs, write)
        except sqlite3.OperationalError as error:
            raise FraudstreamError(
                f"cannot write a temporary file ({error}): set TMPDIR to a folder with more room"
            ) from error
        if self._first_fault:
            count = f"{self.counts.unreadable:,}"
            log.warning("Left out %s messages that cannot be read. %s", count, self._first_fault)
        return self.counts

    def _read(self, topic: str) -> Iterator[MessageBatch]:
        cluster = self._cluster
        with open_topic(cluster, topic, client=cluster.settings.client) as self._reader:
            for messages in self._reader.read_to(cluster.offsets(topic, "latest"), READ_LIMIT):
                self.messages_read += len(messages.values)
                if messages.values:
                    yield messages
            self._reader.lag_monitor.require_same_topic()

    def _wait_out(self, outage: RetriableError) -> None:
        assert self._reader is not None
        self._reader.lag_monitor.failed(outage)
        time.sleep(OUTAGE_PAUSE_SECONDS)

    def _transactions(
        self, messages: MessageBatch, columns: Columns
    ) -> Iterator[SpilledTransaction]:
        batch, faults, _ = columns.decode(messages.values)
        self._note_faults(messages, {at: fault.detail for at, fault in faults.items()})
        if not len(batch):
            return
        period, roles = self._options.period, columns.roles
        if period and batch.times is None:
            raise UsageError("--from and --to need the transactions' time: give --model or --time")
        times = _published(messages, batch) if batch.times is None else batch.times
        within = period.in_seconds(columns.clock).contains(times)
        cells = list(zip(*columns.cells(batch), strict=True))
        described = filter(None, (roles.amount, *roles.entities))
        contents = zip(repeat(None), *(batch.field(name).tolist() for name in described))
        encode, cards = msgspec.msgpack.Encoder().encode, _cards(batch)
        for at, run, id_, moment, card, content, row, is_within in zip(
            batch.positions.tolist(),
            self._runs(messages, batch),
            batch.ids.tolist(),
            times.tolist(),
            cards,
            contents,
            cells or repeat(()),
            within.tolist(),
            strict=False,
        ):
            if not id_:  # An alert names such a transaction in the same way.
                record = messages.record(at)
                id_ = f"{record.topic}:{record.partition}:{record.offset}"
            self._latest[run] = max(moment, self._latest.get(run, moment))
            self._in_period[run] += is_within
            copy_key = encode(content if roles.time else row)
            yield SpilledTransaction(
                run, id_, moment, card, copy_key, encode(row) if is_within else None
            )

    def _runs(self, messages: MessageBatch, batch: Batch) -> list[str]:
        """A field named `run` counts only in the messages of a replay."""
        names = batch.runs.tolist()
        for name, at in dict(zip(names, batch.positions.tolist(), strict=True)).items():
            if name and name not in self._replays:
                record = messages.record(at)
                if is_from_replay(name, record.value, record.headers):
                    self._replays.add(name)
        return [name if name in self._replays else LIVE for name in names]

    def _note_faults(self, messages: MessageBatch, details: dict[int, str]) -> None:
        self.counts.unreadable += len(details)
        if details and not self._first_fault:
            first = min(details)
            self._first_fault = f"The first is at {messages.record(first).place}: {details[first]}"

    def _chosen_runs(self) -> list[str]:
        """Replays and load tests must not slip into the training data of a live feed."""
        found = [run for run, count in self._in_period.items() if count]
        listed = ", ".join(repr(run) for run in found[:8])
        if not found and self._first_fault and not self._latest:
            raise FraudstreamError(
                f"no message on topic {self._topic} can be read: give the --model and the "
                f"--mapping of your scorer. {self._first_fault}"
            )
        if not found:
            advice = "check --from and --to" if self._latest else "check --topic and --mapping"
            raise FraudstreamError(f"topic {self._topic} has no transaction to export: {advice}")
        for run in set(self._options.runs).difference(found):
            raise FraudstreamError(
                f"run {run!r} has no transaction to export: choose from {listed}"
            )
        if not self._options.runs and LIVE in found and len(found) > 1:
            log.warning("Only the live feed is exported. --run chooses among the runs %s.", listed)
        return list(self._options.runs or ([LIVE] if LIVE in found else found))

    def _read_outcomes(self, spill: Spill, columns: Columns, runs: list[str]) -> None:
        topic, has_outcomes = self._cluster.settings.outcomes_topic, False
        for messages in self._read(topic) if self._cluster.has_topic(topic) else ():
            batch, known_at, faults = decode_outcomes(messages.values, columns.roles, columns.clock)
            self._note_faults(messages, {at: fault.detail for at, fault in faults.items()})
            assert batch.labels is not None
            names = self._runs(messages, batch)
            has_outcomes |= not set(runs).isdisjoint(names)
            times = repeat(None) if batch.times is None else batch.times.tolist()
            fields = (batch.ids.tolist(), times, _cards(batch), batch.labels.tolist())
            dates = known_at.tolist(), _published(messages, batch).tolist()
            spill.add_outcomes(map(SpilledOutcome, names, *fields, *dates))
        if not has_outcomes:
            log.warning(
                "Topic %s has no outcome for these transactions, so none is marked as a fraud. "
                "Check --outcomes-topic, and replay with --label-delay.",
                topic,
            )

    def _write(
        self, spill: Spill, columns: Columns, runs: list[str], write: Callable[[pa.Table], None]
    ) -> None:
        history, has_time = self._card and self._card.history, columns.roles.time is not None
        if not has_time:
            log.warning("Kafka's timestamps stand in for the time: name its field with --time.")
        delay = self._options.label_delay
        if delay is None:
            delay = history.label_delay if history else DEFAULT_LABEL_DELAY
        calendar = columns.clock.calendar or not has_time
        now = time.time() if calendar else math.inf
        clocks = {run: min(now, self._latest[run]) for run in runs}
        if clocks.get(LIVE, -math.inf) + OLD_FEED > now:
            clocks[LIVE] = now
        rows = spill.rows(clocks, LabelSettings(delay, now, calendar, OLD_FEED), has_time=has_time)
        while part := list(islice(rows, ROWS_AT_ONCE)):
            labels = [row.label for row in part]
            cells = [msgspec.msgpack.decode(row.cells) for row in part]
            write(columns.table([row.id for row in part], cells, labels))
            self.counts.rows += len(part)
            self.counts.frauds += labels.count(1)
            self.counts.unlabelled += labels.count(None)
            self.counts.repeats += sum(row.copies - 1 for row in part)


def _published(messages: MessageBatch, batch: Batch) -> Floats:
    return np.fromiter(messages.places()[2], np.float64)[batch.positions] / 1000


def _cards(batch: Batch) -> list[str]:
    entities = batch.roles.entities
    return list(batch.field(entities[0]).tolist()) if entities else [""] * len(batch)
