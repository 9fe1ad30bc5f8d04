"""What each rule adds to a set-up, and what other thresholds would have done."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fraudstream.batch.batch import Indexes
from fraudstream.model.card import ModelCard
from fraudstream.monitoring.quality import confusion_counts, daily_workload
from fraudstream.pipeline.decisions import decide
from fraudstream.pipeline.rules.file import Rule
from fraudstream.pipeline.rules.results import Flags
from fraudstream_trainer.evaluation.scored_rows import ScoredRows

THRESHOLDS = (0.99, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003, 0.001)


@dataclass(frozen=True)
class RuleFigures:
    """A dry run is measured as if it were the only one that is switched on.

    A figure that does not apply to the rule's action, or that the table cannot give, is `None`.
    """

    name: str
    action: str
    dry_run: bool
    matches: int
    frauds: int
    precision: float | None
    warming_up: int
    """The rows on which it could not fire, because one of its windows was not yet full."""
    frauds_only_it_caught: int | None = None
    amount_only_it_caught: float | None = None
    genuine_stopped: int | None = None
    """The genuine transactions that it blocks or sends to review."""
    genuine_cards_stopped: int | None = None
    frauds_let_through: int | None = None
    """The frauds that an `allow` rule matches and that would otherwise have raised an alert."""
    amount_let_through: float | None = None
    false_alerts_prevented: int | None = None


@dataclass(frozen=True)
class ThresholdFigures:
    """The alerts of the model at this threshold, together with those of the rules."""

    threshold: float | None
    """It is `None` for a model that alerts by probability x amount."""
    is_current: bool
    alerts: int
    alerts_a_day: float | None
    cards_a_day: float | None
    precision: float | None
    recall: float | None
    amount_caught: float | None


class DecisionTables:
    def __init__(self, rows: ScoredRows, rules: Sequence[Rule]) -> None:
        self._rows, self._rules, self._frauds = rows, rules, rows.frauds
        self._alerting_rules = np.zeros(len(rows), np.int16)
        self._allowed = np.zeros(len(rows), np.bool_)
        for at, rule in enumerate(rules):
            if rule.action == "allow" and not rule.dry_run:
                self._allowed |= rows.matches(at)
            elif not rule.dry_run:
                self._alerting_rules += rows.matches(at)

    def rules(self) -> tuple[RuleFigures, ...]:
        return tuple(self._rule(at, rule) for at, rule in enumerate(self._rules))

    def thresholds(self, card: ModelCard) -> tuple[ThresholdFigures, ...]:
        """The highest comes first. The model's own is among them."""
        rows, own = self._rows, card.threshold if card.review_cost is None else None
        lines = [self._threshold(own, rows.alerts, is_current=True)]
        for threshold in set(THRESHOLDS) - {own}:
            model_alerts = decide(rows.scores, None, threshold, None).alerts
            alerts = (model_alerts | (self._alerting_rules > 0)) & ~self._allowed
            lines.append(self._threshold(threshold, alerts, is_current=False))
        return tuple(
            sorted(lines, key=lambda line: -2 if line.threshold is None else -line.threshold)
        )

    def _rule(self, at: int, rule: Rule) -> RuleFigures:
        matched = np.flatnonzero(self._rows.matches(at))
        fraud, count = self._frauds[matched], len(matched)
        frauds, warming_up = int(fraud.sum()), int(self._rows.warming_up(at).sum())
        precision = frauds / count if count else None
        common = (rule.name, rule.action, rule.dry_run, count, frauds, precision, warming_up)
        alerting = self._alerting_rules[matched] + self._rows.model_alerts[matched]
        if rule.action == "allow":
            let_through = matched[fraud & (alerting > 0)]
            return RuleFigures(
                *common,
                frauds_let_through=len(let_through),
                amount_let_through=self._amount(let_through),
                false_alerts_prevented=int((~fraud & (alerting > 0)).sum()),
            )
        stops, others = ~self._allowed[matched], alerting - int(not rule.dry_run)
        only_it, genuine = matched[stops & fraud & (others == 0)], matched[stops & ~fraud]
        cards = self._rows.cards
        return RuleFigures(
            *common,
            frauds_only_it_caught=len(only_it),
            amount_only_it_caught=self._amount(only_it),
            genuine_stopped=len(genuine),
            genuine_cards_stopped=(
                None if cards is None else int(np.count_nonzero(np.bincount(cards[genuine])[1:]))
            ),
        )

    def _threshold(
        self, threshold: float | None, alerts: Flags, *, is_current: bool
    ) -> ThresholdFigures:
        rows = self._rows
        counts = confusion_counts(self._frauds, alerts, rows.amounts)
        daily = None if rows.times is None else daily_workload(rows.times, alerts, rows.cards)
        return ThresholdFigures(
            threshold,
            is_current,
            counts.alerts,
            daily.alerts if daily else None,
            daily.cards if daily else None,
            counts.precision,
            counts.recall,
            counts.amount_caught,
        )

    def _amount(self, rows: Indexes) -> float | None:
        return None if self._rows.amounts is None else float(np.nansum(self._rows.amounts[rows]))
