"""Gathers one model's judgements into statistics, at little cost a batch."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.statistics import LATENCY_EDGES, SCORE_EDGES, ModelInUse, Statistics
from fraudstream.model.card import ModelCard
from fraudstream.monitoring.drift import DriftSample
from fraudstream_consumer.processing import MessageResult

TIMED_ONE_IN = 256
SIGHTED_AT_ONCE = 400
"""Rows. A whole sample at once would hold up the alerts behind it."""
SAMPLE_ROWS = 2500
"""A sighting takes all of its first so many rows, every second of the next so many, and so on."""


@dataclass(frozen=True)
class ScorerIdentity:
    topic: str
    group: str
    scorer: str
    shadow: bool
    alerts_topic: str


class StatisticsCollector:
    def __init__(self, card: ModelCard) -> None:
        self.card = card
        self._sample: list[tuple[NDArray[np.float32], NDArray[np.float64], int]] = []
        self._sampled_from = self._unsighted = 0
        self._sighting: DriftSample | None = None
        self.clear_counts()

    def add(self, batch: MessageBatch, judgement: MessageResult, now: float) -> None:
        count = len(batch.values)
        if not count:
            return
        self._alerts += len(judgement.alerts)
        self._causes += [fault.cause for fault in judgement.faults.values()]
        self._scores.append(judgement.scores)
        for start in range(0, count, TIMED_ONE_IN):
            weight = min(TIMED_ONE_IN, count - start)
            latency = max(0, now - batch.record(start + weight // 2).timestamp_ms / 1000)
            self._latencies[bisect_left(LATENCY_EDGES, latency)] += weight
            self._latency_sum += latency * weight
        stride = 1 + self._sampled_from // SAMPLE_ROWS
        if (first := -self._sampled_from % stride) < judgement.scored:
            taken = slice(first, None, stride)
            self._sample.append(
                (judgement.inputs[taken].copy(), judgement.scores[taken].copy(), stride)
            )
            self._unsighted += len(self._sample[-1][1])
        self._sampled_from += judgement.scored
        if self._unsighted >= SIGHTED_AT_ONCE:
            self._sight()

    def report(
        self,
        who: ScorerIdentity,
        now: float,
        lag: dict[int, int],
        refused: str | None,
        feed_problems: Mapping[str, str],
        *,
        sighted: bool,
    ) -> Statistics:
        """What was added since the last report."""
        card, scores = self.card, np.concatenate(self._scores)
        bins = np.bincount(np.searchsorted(SCORE_EDGES, scores), minlength=len(SCORE_EDGES) + 1)
        statistics = Statistics(
            format_version=1,
            at=round(now, 3),
            **vars(who),
            model=ModelInUse(card.name, card.version, card.threshold),
            refused_model=refused,
            feed_problems=dict(feed_problems),
            transactions=len(scores),
            alerts=self._alerts,
            dead_letters=dict(Counter(self._causes)),
            lag=lag,
            scores=bins.tolist(),
            latencies=self._latencies,
            latency_sum=round(self._latency_sum, 3),
            sighting=self._take_sighting() if sighted else None,
        )
        self.clear_counts()
        return statistics

    def _take_sighting(self) -> DriftSample | None:
        if self._sample:
            self._sight()
        sighting, self._sighting, self._sampled_from = self._sighting, None, 0
        return sighting

    def _sight(self) -> None:
        inputs, scores, strides = zip(*self._sample, strict=True)
        self._sample, self._unsighted = [], 0
        weights = np.repeat(strides, list(map(len, scores))).astype(np.float64)
        more = DriftSample.of(self.card, np.concatenate(inputs), np.concatenate(scores), weights)
        self._sighting = more if self._sighting is None else self._sighting.plus(more)

    def clear_counts(self) -> None:
        """The sample for drift stays: it spans commits."""
        self._alerts = 0
        self._causes: list[str] = []
        self._scores = [np.empty(0)]
        self._latencies = [0] * (len(LATENCY_EDGES) + 1)
        self._latency_sum = 0.0
