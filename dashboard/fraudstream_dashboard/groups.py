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
from fraudstream_dashboard.alerts import shown
from fraudstream_dashboard.timeline import HOUR, Timeline

SILENT_SECONDS = 3 * HEARTBEAT_SECONDS
MOST_SCORERS = 200
MOST_MODELS = 4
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
    if sighting := found.sighting:
        counts.append(sighting.rows)
        for histogram in (sighting.score, *sighting.inputs.values()):
            counts += histogram.counts + histogram.expected
    sound = (
        (len(found.scores), len(found.latencies)) == (len(SCORE_EDGES) + 1, len(LATENCY_EDGES) + 1)
        and 0 <= min(counts) <= max(counts) < LARGEST_COUNT
        and (sighting is None or sighting.inputs)
    )
    return found if sound else None


class Group:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self.lag: int | None = None
        """By the group's committed offsets, which need no living scorer."""
        self._scorers: dict[str, Statistics] = {}
        self._sightings: dict[str, DriftSample] = {}
        self._reported_lag: dict[int, int] = {}

    @property
    def latest(self) -> Statistics:
        return max(self._scorers.values(), key=lambda report: report.at)

    def take(self, report: Statistics, now: float) -> None:
        at = min(report.at, now)
        self.timeline.count(at, report)
        self._reported_lag |= report.lag
        self.timeline.note_lag(at, sum(self._reported_lag.values()))
        if report.sighting is not None:
            self._merge(report.model.version, report.sighting)
        last = self._scorers.get(report.scorer)
        if last is None or last.at <= at:
            self._scorers[report.scorer] = msgspec.structs.replace(report, at=at, sighting=None)
        if len(self._scorers) > MOST_SCORERS:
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

    def _merge(self, version: str, sighting: DriftSample) -> None:
        if earlier := self._sightings.pop(version, None):
            with suppress(KeyError, ValueError):  # Not one model's after all: begin again.
                sighting = earlier.then(sighting)
        self._sightings[version] = sighting
        if len(self._sightings) > MOST_MODELS:
            del self._sightings[next(iter(self._sightings))]

    def _drift(self, version: str) -> dict[str, Any] | None:
        sighting = self._sightings.get(version)
        if sighting is None or (drift := sighting.drift()) is None:
            return None
        worst_first = sorted(drift.inputs.items(), key=lambda pair: -pair[1])
        return {
            "overall": drift.overall,
            "score": drift.score,
            "moved": len(drift.moved),
            "inputs": len(drift.inputs),
            "worst": [(shown(name), index) for name, index in worst_first[:DRIFTING_INPUTS]],
        }
