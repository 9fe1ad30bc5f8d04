"""Policies that decide which scores alert. They see the validation block, and nothing else."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Texts
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.monitoring.quality import card_days, days_covered
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split
from fraudstream_trainer.evaluation.metrics import Sweep, f_score


@dataclass(frozen=True)
class Threshold:
    """The card's `threshold`, `threshold_policy` and `review_cost`."""

    value: float
    policy: str
    review_cost: float | None = None


@dataclass(frozen=True)
class BestF:
    beta: int

    def __call__(self, sweep: Sweep) -> Threshold:
        f_scores = f_score(self.beta, sweep.caught, sweep.false_alerts, float(sweep.caught[-1]))
        words = f"best F{self.beta} on the validation rows"
        return Threshold(_just_below(sweep, int(np.argmax(f_scores))), words)


@dataclass(frozen=True)
class PrecisionFloor:
    """The most frauds caught at this precision or better, with the fewest alerts that do so."""

    floor: float

    def __post_init__(self) -> None:
        if not 0 < self.floor <= 1:
            raise UsageError(f"--min-precision is {self.floor:g}: give more than 0, and at most 1")

    def __call__(self, sweep: Sweep) -> Threshold:
        precision = sweep.caught / (sweep.caught + sweep.false_alerts)
        if precision.max() < self.floor:
            raise FraudstreamError(
                f"no threshold gives precision {self.floor:g} on the validation rows, where the "
                f"best is {math.floor(precision.max() * 1000) / 1000:g}: "
                "lower --min-precision, or train another model"
            )
        step = int(np.argmax(np.where(precision >= self.floor, sweep.caught, 0)))
        words = f"most frauds at precision {self.floor:g} or more on the validation rows"
        return Threshold(_just_below(sweep, step), words)


@dataclass(frozen=True)
class AlertBudget:
    """The lowest threshold that stays within the budget."""

    per_10_000: float

    def __post_init__(self) -> None:
        if not 0 < self.per_10_000 <= 10_000:
            raise UsageError(
                f"--alert-budget is {self.per_10_000:g}: give the alerts per 10,000 "
                "transactions, more than 0 and at most 10000"
            )

    def __call__(self, sweep: Sweep) -> Threshold:
        alerts = sweep.caught + sweep.false_alerts
        rates = alerts * 10_000 / alerts[-1]
        if rates[0] > self.per_10_000:
            raise FraudstreamError(
                f"the highest score alone alerts on {alerts[0]:,.0f} of {alerts[-1]:,.0f} "
                f"validation rows, over the budget of {self.per_10_000:g} per 10,000: raise "
                f"--alert-budget to {math.ceil(rates[0] * 100) / 100:g}, or train another model"
            )
        step = int(np.flatnonzero(rates <= self.per_10_000)[-1])
        words = f"at most {self.per_10_000:g} alerts per 10,000 validation rows"
        return Threshold(_just_below(sweep, step), words)


@dataclass(frozen=True)
class CardsPerDay:
    """The lowest threshold at which an average day has at most this many cards to review."""

    cards: float

    def __post_init__(self) -> None:
        if not 0 < self.cards < math.inf:
            raise UsageError(
                f"--cards-per-day is {self.cards:g}: give the number of cards that you can review "
                "in a day, which must be more than 0"
            )

    def on(self, block: Dataset, scores: NDArray[np.float64]) -> Threshold:
        """If the rows name no card, each alert counts as one."""
        assert block.times is not None
        cards, days = cards_of(block), days_covered(block.times)
        reviews = np.arange(len(block)) if cards is None else card_days(block.times, cards)
        order = np.argsort(-scores)
        # A card is reviewed on a day as soon as its highest score of that day alerts.
        highest = np.sort(scores[order][np.unique(reviews[order], return_index=True)[1]])
        sweep = Sweep.of(block.labels, scores)
        rates = (len(highest) - highest.searchsorted(sweep.scores)) / days
        unit = "alerts" if cards is None else "cards"
        if rates[0] > self.cards:
            raise FraudstreamError(
                f"the highest score alone gives more than {self.cards:g} {unit} a day on the "
                f"validation rows: raise --cards-per-day to {math.ceil(rates[0] * 100) / 100:g}, "
                "or train another model"
            )
        step = int(np.flatnonzero(rates <= self.cards)[-1])
        words = f"at most {self.cards:g} {unit} on an average day of the validation rows"
        return Threshold(_just_below(sweep, step), words)


@dataclass(frozen=True)
class LeastCost:
    """Alerts when the expected loss exceeds the cost of a review. It needs no labels."""

    review_cost: float

    def __post_init__(self) -> None:
        if not 0 < self.review_cost < math.inf:
            raise UsageError(
                f"--review-cost is {self.review_cost:g}: give what one review costs, "
                "more than 0 and in the currency of the amounts"
            )

    def at(self, amount: float) -> Threshold:
        words = f"least cost: probability x amount over {self.review_cost:g}"
        return Threshold(self.review_cost / max(amount, self.review_cost), words, self.review_cost)


Policy = Callable[[Sweep], Threshold] | CardsPerDay | LeastCost

best_f2 = BestF(2)


def policy_from_options(
    name: str | None,
    min_precision: float | None,
    alert_budget: float | None,
    review_cost: float | None,
    cards_per_day: float | None = None,
) -> Policy:
    """The policy that the options ask for. Each of the four values implies its policy."""
    without_value = {"f2": best_f2, "f1": BestF(1)}
    with_value: dict[str, tuple[str, float | None, Callable[[float], Policy]]] = {
        "precision": ("--min-precision", min_precision, PrecisionFloor),
        "budget": ("--alert-budget", alert_budget, AlertBudget),
        "cost": ("--review-cost", review_cost, LeastCost),
        "cards": ("--cards-per-day", cards_per_day, CardsPerDay),
    }
    asked = {each: option for each, (option, value, _) in with_value.items() if value is not None}
    if name is not None:
        asked.setdefault(name, f"--policy {name}")
    if len(asked) > 1:
        raise UsageError(f"{' and '.join(asked.values())}: these policies differ, so give only one")
    name = next(iter(asked), "f2")
    if name in without_value:
        return without_value[name]
    if name not in with_value:
        choices = ", ".join([*without_value, *with_value])
        raise UsageError(f"--policy is '{name}': choose from {choices}")
    option, value, make_policy = with_value[name]
    if value is None:
        raise UsageError(f"the policy '{name}' needs a value: give it with {option}")
    return make_policy(value)


def cards_of(block: Dataset) -> Texts | None:
    """The card is the first entity."""
    return block.batch.field(block.roles.entities[0]) if block.roles.entities else None


def has_days(block: Dataset) -> bool:
    """Whether the times are known to be seconds. A plain number could as well count hours."""
    is_seconds = block.has_calendar_time or block.spec is not None or block.is_ulb
    return block.times is not None and is_seconds and days_covered(block.times) > 0


def require_applicable(policy: Policy, split: Split) -> None:
    """Raise `UsageError` if the table lacks what the policy needs."""
    block = split.validation
    if isinstance(policy, CardsPerDay) and not (split.method == "time" and has_days(block)):
        raise UsageError(
            f"--cards-per-day needs a split by time, and rows of {block.name} that span some "
            "days: name a column of dates with --time and leave out --split, or use --alert-budget"
        )
    # The amount must be among the inputs, because the stream checks no other field.
    if isinstance(policy, LeastCost) and block.roles.amount not in block.columns:
        raise UsageError(
            f"--review-cost needs each transaction's amount, and {block.name} gives none: "
            "name its column with --amount and keep it out of --drop, or choose another --policy"
        )


def choose_threshold(policy: Policy, validation: Dataset, scores: NDArray[np.float64]) -> Threshold:
    """The policy must have passed `require_applicable`."""
    if isinstance(policy, LeastCost):
        assert validation.amounts is not None
        return policy.at(float(np.median(validation.amounts)))
    if isinstance(policy, CardsPerDay):
        return policy.on(validation, scores)
    return policy(Sweep.of(validation.labels, scores))


def _just_below(sweep: Sweep, step: int) -> float:
    """Halfway down to the next score, so that no known row sits on the threshold."""
    lowest_alert = sweep.scores[step]
    below = sweep.scores[step + 1] if step + 1 < len(sweep.scores) else 0.0
    return float(max((lowest_alert + below) / 2, np.nextafter(below, lowest_alert)))
