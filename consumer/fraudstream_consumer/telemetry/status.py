"""What a scorer has committed and how it is doing. The statuses of several workers add up."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fraudstream.kafka.interface import Offsets
from fraudstream.messages.rules import RulesInUse
from fraudstream.messages.statistics import ModelInUse, Statistics
from fraudstream.monitoring.drift import DriftSample

RULE_MEASURES = ("matches", "overridden", "warming_up")


@dataclass(frozen=True)
class Totals:
    transactions: int = 0
    alerts: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """The count in each bin of `LATENCY_EDGES`."""
    latency_sum: float = 0
    filtered: int = 0
    repeats: int = 0
    incomplete: int = 0
    held_back: int = 0
    rule_counts: Counter[tuple[str, str, str, bool]] = field(default_factory=Counter)
    """By what was counted, and by the rule's name, its action and whether it is a dry run."""
    missing_rule_fields: Counter[str] = field(default_factory=Counter)

    @property
    def dead_letters(self) -> int:
        return self.causes.total()

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class Status:
    totals: Totals = field(default_factory=Totals)
    lag: Mapping[int, int] = field(default_factory=dict)
    """The lag of each of the scorer's partitions. It is empty until the first commit."""
    healthy: bool = False
    models: frozenset[ModelInUse] = frozenset()
    """There is more than one model only while the workers change to a new one."""
    refused_model: bool = False
    drift_samples: Mapping[str, DriftSample] = field(default_factory=dict)
    """Samples of recent transactions, by model version."""
    feed_problems: Mapping[str, str] = field(default_factory=dict)
    """A description of each problem, by the name of the feed check that found it."""
    rules: frozenset[RulesInUse] = frozenset()

    def __add__(self, other: "Status") -> "Status":
        samples = {**self.drift_samples, **other.drift_samples}
        for version in self.drift_samples.keys() & other.drift_samples.keys():
            samples[version] = self.drift_samples[version].plus(other.drift_samples[version])
        return Status(
            self.totals + other.totals,
            {**self.lag, **other.lag},
            self.healthy and other.healthy,
            self.models | other.models,
            self.refused_model or other.refused_model,
            samples,
            {**self.feed_problems, **other.feed_problems},
            self.rules | other.rules,
        )

    def counts_only(self) -> "Status":
        """Return the part that is still true after the scorer has ended."""
        return Status(self.totals)


class Progress:
    """What a scorer has committed so far. Other threads may read it."""

    def __init__(self) -> None:
        self.status = Status()
        self.positions: Offsets = {}

    def add(self, reports: Iterable[Statistics], positions: Offsets) -> None:
        totals, samples = self.status.totals, self.status.drift_samples
        for report in reports:
            totals += Totals(
                report.transactions,
                report.alerts,
                Counter(report.dead_letters),
                Counter(dict(enumerate(report.latencies))),
                report.latency_sum,
                report.filtered,
                report.repeats,
                report.incomplete,
                report.held_back,
                _rule_counts(report),
                Counter(report.missing_rule_fields),
            )
            if (newer := report.sighting) is not None:
                older = samples.get(report.model.version)
                samples = {report.model.version: newer if older is None else older.then(newer)}
        self.status = replace(self.status, totals=totals, drift_samples=samples)
        self.positions = positions


def _rule_counts(report: Statistics) -> Counter[tuple[str, str, str, bool]]:
    found: Counter[tuple[str, str, str, bool]] = Counter()
    for counts in report.rule_counts:
        rule = counts.rule
        for measure in RULE_MEASURES:
            found[measure, rule.name, rule.action, rule.dry_run] += getattr(counts, measure)
    return found
