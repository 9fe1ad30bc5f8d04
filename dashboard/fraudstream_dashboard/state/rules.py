"""What each rule of one group has done, and how often it was right."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fraudstream.messages.rules import RuleInUse, RulesInUse
from fraudstream.messages.statistics import HEARTBEAT_SECONDS, Statistics
from fraudstream_dashboard.state.alerts import display_text
from fraudstream_dashboard.state.coverage import Coverage
from fraudstream_dashboard.state.latest import Entries, Entry, latest

MAX_RULES = 1000
MATCHES_KEPT = 1000
"""For each rule. Its precision is measured on these."""


@dataclass
class RuleTotals:
    matches: int = 0
    overridden: int = 0
    warming_up: int = 0
    warmed_at: float = 0.0
    """When a report last said that the rule was warming up."""
    sample: deque[Entry] = field(default_factory=lambda: deque(maxlen=MATCHES_KEPT))
    entries: Entries | None = None
    """The sample as columns, until it changes."""


class GroupRules:
    """A rule keeps its counts when its action is changed, but not when its condition is."""

    def __init__(self) -> None:
        self._in_use: RulesInUse | None = None
        self._totals: dict[tuple[str, str], RuleTotals] = {}
        self._reported_at = self._scored_at = 0.0

    def add(self, report: Statistics, at: float) -> None:
        if at >= self._reported_at and (report.rules or report.rules_version is None):
            self._in_use, self._reported_at = report.rules, at
        if report.transactions:
            self._scored_at = max(self._scored_at, at)
        for counts in report.rule_counts:
            key = _key(counts.rule)
            totals = self._totals[key] = self._totals.pop(key, RuleTotals())
            totals.matches += counts.matches
            totals.overridden += counts.overridden
            totals.warming_up += counts.warming_up
            if counts.warming_up:
                totals.warmed_at = max(totals.warmed_at, at)
            for match in counts.sample:
                name, totals.entries = (match.run, match.id_hash), None
                totals.sample.append(Entry(name, int(at * 1000), 1, None, match.run, match.time))
            if len(self._totals) > MAX_RULES:
                del self._totals[next(iter(self._totals))]

    def view(self, outcomes: Entries, coverage: Coverage, now: float) -> dict[str, Any] | None:
        if (in_use := self._in_use) is None:
            return None
        rows = []
        for rule in in_use.rules[:MAX_RULES]:
            totals = self._totals.get(_key(rule)) or RuleTotals()
            if totals.entries is None:
                totals.entries = latest([Entries.of(list(totals.sample))])
            is_recent = totals.warmed_at >= self._scored_at - HEARTBEAT_SECONDS
            rows.append(
                {
                    "name": display_text(rule.name),
                    "action": display_text(rule.action),
                    "dry_run": rule.dry_run,
                    "matches": totals.matches,
                    "overridden": totals.overridden,
                    "warming_up": totals.warming_up,
                    "is_warming_up": bool(totals.warming_up) and is_recent,
                    **_quality(totals.entries, outcomes, coverage, now),
                }
            )
        return {"version": display_text(in_use.version), "refused": in_use.refused, "rules": rows}


def _key(rule: RuleInUse) -> tuple[str, str]:
    return rule.name, rule.condition


def _quality(matches: Entries, outcomes: Entries, coverage: Coverage, now: float) -> dict[str, Any]:
    """As for alerts, a match without an outcome counts as genuine after the label delay."""
    places, known = outcomes.find(matches.keys)
    frauds = int(np.count_nonzero(outcomes.codes[places[known]] == 1))
    # Silence says nothing in a run for which nobody publishes outcomes.
    waiting = matches.pick(~known)
    presumed = waiting.runs[coverage.is_past_label_delay(waiting, now)]
    decided = int(known.sum()) + sum(
        int(count)
        for run, count in zip(*np.unique(presumed, return_counts=True), strict=True)
        if (outcomes.runs == run).any()
    )
    return {
        "frauds": frauds,
        "decided": decided,
        "precision": frauds / decided if decided else None,
    }
