"""Collects the statistics of one model between two commits."""

import os
import socket
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fraudstream.kafka.interface import MessageBatch, Offsets
from fraudstream.messages.statistics import (
    LATENCY_EDGES,
    MAX_RUNS,
    SCORE_EDGES,
    ModelInUse,
    ScoredRun,
    Statistics,
)
from fraudstream.model.card import ModelCard
from fraudstream.monitoring.drift import DriftSample
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.telemetry.coverage import first_offsets

LATENCY_SAMPLE_STEP = 256
"""The latency is measured for one message in this many."""
BINNED_AT_ONCE = 400
"""Sampled rows are counted into bins in steps of this size, so that alerts never wait long."""
SAMPLE_ROWS = 2500
"""A drift sample takes each of the first 2,500 rows, every second of the next 2,500, and so on."""


@dataclass(frozen=True)
class ScorerIdentity:
    topic: str
    group: str
    scorer: str
    shadow: bool
    alerts_topic: str
    host: str = field(default_factory=socket.gethostname)
    process: int = field(default_factory=os.getpid)


class StatisticsCollector:
    _starts: Offsets
    _ends: Offsets
    _latency_sum: float
    _max_latency: float

    def __init__(self, card: ModelCard) -> None:
        self.card = card
        self._rows: list[tuple[NDArray[np.float32], NDArray[np.float64], int]] = []
        self._sampled_from = self._unbinned = 0
        self._drift_sample: DriftSample | None = None
        self.clear_counts()

    def add(self, batch: MessageBatch, result: MessageResult, now: float) -> None:
        count = len(batch.values)
        if not count:
            return
        self._note_coverage(batch, result)
        self._alerts += len(result.alerts)
        self._filtered += len(result.filtered)
        self._repeats += result.repeats
        self._incomplete += result.incomplete
        self._held_back += result.held_back
        self._causes += [fault.cause for fault in result.faults.values()]
        self._scores.append(result.scores)
        for start in range(0, count, LATENCY_SAMPLE_STEP):
            weight = min(LATENCY_SAMPLE_STEP, count - start)
            sent_at = batch.record(start + weight // 2).timestamp_ms / 1000
            latency = max(0, now - sent_at)
            self._sent_at.append(sent_at)
            self._max_latency = max(self._max_latency, latency)
            self._latencies[bisect_left(LATENCY_EDGES, latency)] += weight
            self._latency_sum += latency * weight
        stride = 1 + self._sampled_from // SAMPLE_ROWS
        if (first := -self._sampled_from % stride) < result.scored:
            taken = slice(first, None, stride)
            self._rows.append((result.inputs[taken].copy(), result.scores[taken].copy(), stride))
            self._unbinned += len(self._rows[-1][1])
        self._sampled_from += result.scored
        if self._unbinned >= BINNED_AT_ONCE:
            self._bin_rows()

    def report(
        self,
        identity: ScorerIdentity,
        now: float,
        lag: dict[int, int],
        refused_model: str | None,
        feed_problems: Mapping[str, str],
        *,
        with_drift: bool,
        stopped: bool = False,
    ) -> Statistics:
        """Report what was added since the last report, and start to count again."""
        card, scores = self.card, np.concatenate(self._scores)
        bins = np.bincount(np.searchsorted(SCORE_EDGES, scores), minlength=len(SCORE_EDGES) + 1)
        statistics = Statistics(
            format_version=1,
            at=round(now, 3),
            **vars(identity),
            model=ModelInUse(card.name, card.version, card.threshold),
            refused_model=refused_model,
            feed_problems=dict(feed_problems),
            transactions=len(scores),
            alerts=self._alerts,
            filtered=self._filtered,
            repeats=self._repeats,
            incomplete=self._incomplete,
            held_back=self._held_back,
            dead_letters=dict(Counter(self._causes)),
            lag=lag,
            scores=bins.tolist(),
            latencies=self._latencies,
            latency_sum=round(self._latency_sum, 3),
            sighting=self._take_drift_sample() if with_drift else None,
            stopped=stopped,
            max_latency=round(self._max_latency, 6),
            label_delay=card.history.label_delay if card.history else None,
            runs=list(self._runs.values())[:MAX_RUNS],
            offsets={
                partition: (self._starts[partition], end)
                for partition, end in self._ends.items()
                if end > self._starts[partition]
            },
            first_sent_at=min(self._sent_at, default=None),
        )
        ends = self._ends
        self.clear_counts()
        self._starts = self._ends = ends
        return statistics

    def _note_coverage(self, batch: MessageBatch, result: MessageResult) -> None:
        if batch.positions:
            if not self._starts.keys() >= batch.positions.keys():
                self._starts = {**first_offsets(batch), **self._starts}
            self._ends = dict(batch.positions)
        self._sent_at.append(batch.record(0).timestamp_ms / 1000)
        for run in result.runs:
            self._runs.setdefault(run.run, ScoredRun(run.run)).add(run)

    def _take_drift_sample(self) -> DriftSample | None:
        if self._rows:
            self._bin_rows()
        sample, self._drift_sample, self._sampled_from = self._drift_sample, None, 0
        return sample

    def _bin_rows(self) -> None:
        inputs, scores, strides = zip(*self._rows, strict=True)
        self._rows, self._unbinned = [], 0
        weights = np.repeat(strides, list(map(len, scores))).astype(np.float64)
        more = DriftSample.of(self.card, np.concatenate(inputs), np.concatenate(scores), weights)
        more = more.without_calendar_inputs()
        self._drift_sample = more if self._drift_sample is None else self._drift_sample.plus(more)

    def clear_counts(self) -> None:
        """The drift sample is kept, because it covers several commits."""
        self._alerts = self._filtered = self._repeats = self._incomplete = self._held_back = 0
        self._causes: list[str] = []
        self._scores = [np.empty(0)]
        self._latencies = [0] * (len(LATENCY_EDGES) + 1)
        self._latency_sum = self._max_latency = 0.0
        self._sent_at: list[float] = []
        self._runs: dict[str, ScoredRun] = {}
        self._starts = self._ends = {}
