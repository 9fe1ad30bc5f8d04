"""What the scorers of one consumer group report. Groups are never added together."""

from contextlib import suppress
from typing import Any

import msgspec

from fraudstream.messages.statistics import (
    HEARTBEAT_SECONDS,
    LATENCY_EDGES,
    SCORE_EDGES,
    Statistics,
    decode_statistics,
)
from fraudstream.monitoring.drift import DriftSample
from fraudstream_dashboard.state.alerts import display_text
from fraudstream_dashboard.state.timeline import HOUR, Timeline

SILENT_SECONDS = 3 * HEARTBEAT_SECONDS
MAX_SCORERS = 200
MAX_MODELS = 4
DRIFTING_INPUTS = 8
LARGEST_COUNT = 2**53


def read_statistics(value: bytes | None) -> Statistics | None:
    """`None` for a message that no scorer can have written."""
    try:
        found = decode_statistics(value or b"")
    except (ValueError, RecursionError):
        return None
    counts = [found.at, found.transactions, found.alerts, *found.scores, *found.latencies]
    counts += found.lag.values()
    if sample := found.sighting:
        counts.append(sample.rows)
        for histogram in (sample.score, *sample.inputs.values()):
            counts += histogram.counts + histogram.expected
    valid = (
        (len(found.scores), len(found.latencies)) == (len(SCORE_EDGES) + 1, len(LATENCY_EDGES) + 1)
        and 0 <= min(counts) <= max(counts) < LARGEST_COUNT
        and (sample is None or sample.inputs)
    )
    return found if valid else None


class GroupStatistics:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self.lag: int | None = None
        """Computed from the committed offsets, so it is known even when no scorer is running."""
        self._scorers: dict[str, Statistics] = {}
        self._drift_samples: dict[str, DriftSample] = {}
        self._reported_lag: dict[int, int] = {}

    @property
    def latest(self) -> Statistics:
        return max(self._scorers.values(), key=lambda report: report.at)

    def add(self, report: Statistics, now: float) -> None:
        at = min(report.at, now)
        self.timeline.count(at, report)
        self._reported_lag |= report.lag
        self.timeline.record_lag(at, sum(self._reported_lag.values()))
        if report.sighting is not None:
            self._merge(report.model.version, report.sighting)
        last = self._scorers.get(report.scorer)
        if last is None or last.at <= at:
            self._scorers[report.scorer] = msgspec.structs.replace(report, at=at, sighting=None)
        if len(self._scorers) > MAX_SCORERS:
            del self._scorers[min(self._scorers.values(), key=lambda each: each.at).scorer]

    def view(self, now: float, span: int, step: int) -> dict[str, Any]:
        latest = self.latest
        scorers = [
            {
                "name": report.scorer,
                "model": report.model,
                "refused_model": report.refused_model,
                "partitions": sorted(report.lag),
                "quiet_for": now - report.at,
                "silent": now - report.at > SILENT_SECONDS,
            }
            for _, report in sorted(self._scorers.items())
            if report.at > latest.at - HOUR
        ]
        return self.timeline.totals(now) | {
            "name": latest.group,
            "shadow": latest.shadow,
            "model": latest.model,
            "silent": now - latest.at > SILENT_SECONDS,
            "scorers": sorted(scorers, key=lambda scorer: bool(scorer["silent"])),
            "lag": self.lag,
            "series": self.timeline.series(now, span, step),
            "drift": self._drift(latest.model.version),
        }

    def _merge(self, version: str, sample: DriftSample) -> None:
        if earlier := self._drift_samples.pop(version, None):
            with suppress(KeyError, ValueError):  # The samples do not match, so start again.
                sample = earlier.then(sample)
        self._drift_samples[version] = sample
        if len(self._drift_samples) > MAX_MODELS:
            del self._drift_samples[next(iter(self._drift_samples))]

    def _drift(self, version: str) -> dict[str, Any] | None:
        sample = self._drift_samples.get(version)
        if sample is None or (drift := sample.drift()) is None:
            return None
        worst_first = sorted(drift.inputs.items(), key=lambda pair: -pair[1])
        return {
            "overall": drift.overall,
            "score": drift.score,
            "moved": len(drift.moved),
            "inputs": len(drift.inputs),
            "worst": [(display_text(name), index) for name, index in worst_first[:DRIFTING_INPUTS]],
        }
