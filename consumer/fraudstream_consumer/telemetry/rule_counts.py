"""Counts what each rule does, for the statistics, the metrics and the feed checks."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from fraudstream.batch.batch import Batch
from fraudstream.batch.card_numbers import mask_cards
from fraudstream.messages.rules import MAX_SAMPLE, Match, RuleCounts, RuleInUse, RulesInUse
from fraudstream.messages.statistics import Statistics, hash_of_id, shown_run
from fraudstream.pipeline.rules.results import RuleResults, with_any

if TYPE_CHECKING:
    from fraudstream.pipeline.rules.rule_set import RuleSet


@dataclass(frozen=True)
class BatchRuleCounts:
    rules: "RuleSet"
    counts: list[RuleCounts]
    """Only of the rules that matched, or that were warming up."""
    missing: dict[str, int]
    """For each field that only rules read, the transactions without a readable value."""


class RuleCounter:
    def __init__(self, rules: "RuleSet") -> None:
        self._rules = rules
        described = (
            RuleInUse(rule.name, rule.action, rule.dry_run, _short_hash(condition.text))
            for rule, condition in zip(rules.rules, rules.conditions, strict=True)
        )
        self.in_use = RulesInUse(rules.version, tuple(described))

    def count(self, batch: Batch, results: RuleResults) -> BatchRuleCounts:
        counts = {at: RuleCounts(self.in_use.rules[at]) for at in with_any(results.warming_up)}
        for at, each in counts.items():
            each.warming_up = int(np.count_nonzero(results.warming_up[at]))
        if matching := with_any(results.matches):
            rows = {at: results.matches[at].nonzero()[0] for at in matching}
            # Naming a match is slow, so all rules share one sample size in each batch.
            size = max(2, MAX_SAMPLE // len(matching))
            sampled = {at: found[:: -(-len(found) // size)].tolist() for at, found in rows.items()}
            named = _matches(batch, sorted(set().union(*sampled.values())))
            overridden = results.overridden
            for at, found in rows.items():
                each = counts.setdefault(at, RuleCounts(self.in_use.rules[at]))
                each.matches, each.overridden = len(found), int(np.count_nonzero(overridden[found]))
                each.sample = [named[row] for row in sampled[at] if row in named]
        missing = {name: int(np.count_nonzero(flags)) for name, flags in results.missing.items()}
        return BatchRuleCounts(self._rules, list(counts.values()), missing)


@dataclass
class RuleCollector:
    """Collects the counts between two commits."""

    _counts: dict[RuleInUse, RuleCounts] = field(default_factory=dict)
    _missing: Counter[str] = field(default_factory=Counter)
    _reported: RulesInUse | None = None

    def add(self, batch: BatchRuleCounts | None) -> None:
        if batch is not None:
            for each in batch.counts:
                self._counts.setdefault(each.rule, RuleCounts(each.rule)).add(each)
            self._missing.update({name: count for name, count in batch.missing.items() if count})

    def clear_counts(self) -> None:
        self._counts, self._missing = {}, Counter()

    def added_to(self, report: Statistics, in_use: RulesInUse, *, heartbeat: bool) -> Statistics:
        """Put the counts into a report, and start to count again."""
        report = replace(
            report,
            rules_version=in_use.version,
            rules=in_use if heartbeat or in_use != self._reported else None,
            rule_counts=list(self._counts.values()),
            missing_rule_fields=dict(self._missing),
        )
        self._reported = in_use
        self.clear_counts()
        return report


def _matches(batch: Batch, rows: list[int]) -> dict[int, Match]:
    """A row is left out if it has no id by which an outcome could find it."""
    chosen = batch.with_roles_only()[np.array(rows)]
    times = np.full(len(rows), np.nan) if (known := chosen.times) is None else known
    runs = chosen.runs.tolist()
    shown = {run: shown_run(run) for run in set(runs)}
    return {
        row: Match(shown[run], hashed, None if time != time else time)
        for row, run, id, time in zip(rows, runs, chosen.ids, times.tolist(), strict=True)
        if id and (hashed := hash_of_id(id))
    }


def _short_hash(condition: str) -> str:
    return hashlib.sha256(mask_cards(condition).encode()).hexdigest()[:8]
