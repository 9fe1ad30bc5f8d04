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
from fraudstream_dashboard.state.coverage import Coverage
from fraudstream_dashboard.state.rules import GroupRules
from fraudstream_dashboard.state.timeline import Timeline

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
    counts += [*found.lag.values(), *found.dead_letters.values(), found.max_latency or 0]
    counts += [found.incomplete, found.held_back]
    counts += [n for c in found.rule_counts for n in (c.matches, c.overridden, c.warming_up)]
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
        self.models: dict[str, Coverage] = {}
        """What each model has scored, by its version."""
        self.rules = GroupRules()
        self._scorers: dict[str, Statistics] = {}
        self._drift_samples: dict[str, DriftSample] = {}
        self._reported_lag: dict[int, int] = {}
        self._held_back: int | None = None
        """The alerts held back since the windows began to fill, or `None` if they are full."""

    @property
    def latest(self) -> Statistics:
        return max(self._scorers.values(), key=lambda report: report.at)

    def add(self, report: Statistics, now: float) -> None:
        at = min(report.at, now)
        self.timeline.count(at, report)
        self.rules.add(report, at)
        if report.incomplete:
            self._held_back = (self._held_back or 0) + report.held_back
        elif report.transactions:
            self._held_back = None
        version = report.model.version
        self.models[version] = self.models.pop(version, Coverage())
        self.models[version].add(report)
        if len(self.models) > MAX_MODELS:
            del self.models[next(iter(self.models))]
        self._reported_lag |= report.lag
        self.timeline.record_lag(at, sum(self._reported_lag.values()))
        if report.sighting is not None:
            self._merge(version, report.sighting.without_calendar_inputs())
        last = self._scorers.get(report.scorer)
        if last is None or last.at <= at:
            self._scorers[report.scorer] = msgspec.structs.replace(
                report, at=at, sighting=None, runs=None, rules=None, rule_counts=[]
            )
        if len(self._scorers) > MAX_SCORERS:
            del self._scorers[min(self._scorers.values(), key=lambda each: each.at).scorer]

    @property
    def stopped(self) -> bool:
        """Whether all of the group's scorers have stopped on purpose."""
        return all(report.stopped for report in self._owners())

    def view(self, now: float, span: int, step: int) -> dict[str, Any]:
        latest, owners = self.latest, self._owners()
        scorers = [
            {
                "id": report.scorer,
                "name": _scorer_name(report),
                "model": report.model,
                "refused_model": report.refused_model,
                "feed_problems": report.feed_problems,
                "partitions": sorted(report.lag),
                "quiet_for": now - report.at,
                "silent": now - report.at > SILENT_SECONDS,
            }
            for report in sorted(owners, key=_scorer_name)
            if not report.stopped
        ]
        return self.timeline.totals(now) | {
            "name": latest.group,
            "shadow": latest.shadow,
            "model": latest.model,
            "stopped": not scorers,
            "silent": bool(scorers) and all(scorer["silent"] for scorer in scorers),
            "scorers": sorted(scorers, key=lambda scorer: bool(scorer["silent"])),
            "has_scored": any(each.has_scored for each in self.models.values()),
            "lag": self.lag,
            "warming_up": None if self._held_back is None else {"held_back": self._held_back},
            "series": self.timeline.series(now, span, step),
            "drift": self._drift(latest.model.version),
        }

    def _owners(self) -> list[Statistics]:
        """The last report of each scorer whose partitions have not all gone to other scorers."""
        owners: list[Statistics] = []
        taken: set[int] = set()
        for report in sorted(self._scorers.values(), key=lambda each: -each.at):
            if not owners or not taken.issuperset(report.lag):
                owners.append(report)
                taken.update(report.lag)
        return owners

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


def _scorer_name(report: Statistics) -> str:
    if report.host is None:
        return display_text(report.scorer)
    return f"{display_text(report.host)}, process {report.process}"
