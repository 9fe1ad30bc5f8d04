"""What a load test sends: its steps, the caps on them, and the search for the highest rate."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fraudstream.errors import UsageError

SAMPLES_NEEDED = {"p50": 20, "p99": 1_000, "p99.9": 10_000}
"""With this many samples, ten lie above the percentile."""

MAX_ADDED_ALERT_SHARE = 0.1
SEARCH_PRECISION = 1.1


@dataclass(frozen=True)
class Step:
    """`count` messages at `rate` a second. The first `warm_up` of them are not measured."""

    rate: float
    count: int
    warm_up: int = 0

    @property
    def measured(self) -> int:
        return self.count - self.warm_up

    @property
    def seconds(self) -> float:
        return self.count / self.rate


@dataclass(frozen=True)
class Caps:
    rate: float
    megabytes: float
    seconds: float

    def __str__(self) -> str:
        return (
            f"{self.rate:,.0f} a second, {self.megabytes:,g} MB and {self.seconds:,g} s of sending"
        )

    def breach(self, steps: list[Step], message_bytes: int) -> str | None:
        """Which cap the steps would break, if any."""
        for asked, cap, unit, flag in (
            (max(step.rate for step in steps), self.rate, "a second", "rate"),
            (sum(step.count for step in steps) * message_bytes / 1e6, self.megabytes, "MB", "mb"),
            (sum(step.seconds for step in steps), self.seconds, "s", "seconds"),
        ):
            if asked > cap:
                return f"{round(asked, 2):,.10g} {unit} is over --cap-{flag} {cap:.10g}"
        return None


@dataclass(frozen=True)
class LoadPlan:
    mode: Literal["fixed", "steps", "backlog", "find-max"]
    rates: tuple[float, ...]
    """A search begins at the first rate."""
    duration: float
    warm_up: float
    backlog: int | None
    alert_share: float | None
    caps: Caps
    max_p99: float | None
    min_rate: float | None

    def __str__(self) -> str:
        rates = ", ".join(f"{rate:,.0f}" for rate in self.rates)
        length = f"{self.duration:g} s after {self.warm_up:g} s of warm-up"
        if self.mode == "backlog":
            return f"a backlog of {self.backlog:,} transactions"
        if self.mode == "find-max":
            return f"a search from {rates} a second, each step for {length}"
        return f"{rates} a second{', each' * (len(self.rates) > 1)} for {length}"

    def step(self, rate: float) -> Step:
        warm_up = round(rate * self.warm_up)
        return Step(rate, warm_up + math.ceil(rate * self.duration), warm_up)

    def steps(self) -> list[Step]:
        """The steps that are known before the test starts."""
        if self.backlog is not None:
            return [Step(self.caps.rate, self.backlog)]
        return [self.step(rate) for rate in self.rates]

    def check(self, message_bytes: int) -> None:
        steps = self.steps()
        if breach := self.caps.breach(steps, message_bytes):
            raise UsageError(f"{breach}: ask for less, or raise the cap")
        fewest = min(self.alerts(step, 0) for step in steps)
        if self.max_p99 is not None and fewest < SAMPLES_NEEDED["p99"]:
            raise UsageError(
                f"--max-p99 needs {SAMPLES_NEEDED['p99']:,} alerts a step, and one would have "
                f"{fewest:,}: raise --duration, the rate or --alert-share"
            )

    def alerts(self, step: Step, own_share: float) -> int:
        """How many of a step's measured messages alert. Each gives one sample of latency.

        An alert costs the scorer more than a quiet row, so the data's `own_share` is raised only
        as far as p99 needs; for p99.9, only at a fixed rate and up to a modest share.
        """
        if self.alert_share is not None:
            return round(step.measured * self.alert_share)
        needed = SAMPLES_NEEDED["p99" if step.measured >= SAMPLES_NEEDED["p99"] else "p50"]
        if self.mode == "backlog":
            needed = 0
        elif (
            self.mode == "fixed"
            and step.measured * MAX_ADDED_ALERT_SHARE >= SAMPLES_NEEDED["p99.9"]
        ):
            needed = SAMPLES_NEEDED["p99.9"]
        return min(step.measured, max(needed, round(step.measured * own_share)))


def next_rate(held: Mapping[float, bool], highest: float) -> float | None:
    """Double or halve until one rate passes and one fails, then bisect. `None` ends the search.

    >>> next_rate({100: True}, 150), next_rate({100: True, 200: False}, 900)
    (150, 150)
    >>> next_rate({100: False}, 900), next_rate({100: True, 105: False}, 900)
    (50, None)
    """
    good = max((rate for rate in held if held[rate]), default=None)
    bad = min((rate for rate in held if not held[rate]), default=None)
    if bad is None:
        rate = min(2 * max(held), highest)
    elif good is None:
        rate = math.ceil(bad / 2)
    else:
        rate = good if bad <= good * SEARCH_PRECISION else round((good + bad) / 2)
    return None if rate in held else rate
