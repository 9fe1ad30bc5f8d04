"""What a scorer has committed and how it is doing. The statuses of several workers add up."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from fraudstream.kafka.interface import Offsets
from fraudstream.messages.statistics import ModelInUse, Statistics
from fraudstream.monitoring.drift import DriftSample


@dataclass(frozen=True)
class Totals:
    transactions: int = 0
    alerts: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """By bin of `LATENCY_EDGES`."""
    latency_sum: float = 0

    @property
    def dead_letters(self) -> int:
        return self.causes.total()

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class Status:
    totals: Totals = field(default_factory=Totals)
    lag: Mapping[int, int] = field(default_factory=dict)
    """For each partition that it owns. Empty until the first commit."""
    healthy: bool = False
    models: frozenset[ModelInUse] = frozenset()
    """More than one only while workers change over."""
    refused_model: bool = False
    sightings: Mapping[str, DriftSample] = field(default_factory=dict)
    """Of recent transactions, by model version."""
    feed_problems: Mapping[str, str] = field(default_factory=dict)
    """By the name of the feed check that fails."""

    def __add__(self, other: "Status") -> "Status":
        sightings = {**self.sightings, **other.sightings}
        for version in self.sightings.keys() & other.sightings.keys():
            sightings[version] = self.sightings[version].plus(other.sightings[version])
        return Status(
            self.totals + other.totals,
            {**self.lag, **other.lag},
            self.healthy and other.healthy,
            self.models | other.models,
            self.refused_model or other.refused_model,
            sightings,
            {**self.feed_problems, **other.feed_problems},
        )

    def counts_only(self) -> "Status":
        """What still holds once the scorer has ended."""
        return Status(self.totals)


class Progress:
    """What a scorer has committed so far. Other threads may read it."""

    def __init__(self) -> None:
        self.status = Status()
        self.positions: Offsets = {}

    def add(self, reports: Iterable[Statistics], positions: Offsets) -> None:
        totals, sightings = self.status.totals, self.status.sightings
        for report in reports:
            totals += Totals(
                report.transactions,
                report.alerts,
                Counter(report.dead_letters),
                Counter(dict(enumerate(report.latencies))),
                report.latency_sum,
            )
            if (newer := report.sighting) is not None:
                older = sightings.get(report.model.version)
                sightings = {report.model.version: newer if older is None else older.then(newer)}
        self.status = replace(self.status, totals=totals, sightings=sightings)
        self.positions = positions
