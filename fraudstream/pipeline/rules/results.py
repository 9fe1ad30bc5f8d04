"""What the rules made of a batch, and which action wins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Selection, Texts

if TYPE_CHECKING:
    from fraudstream.pipeline.rules.file import Rule

Flags = NDArray[np.bool_]


class RuleAction(IntEnum):
    """The higher action wins."""

    NONE = 0
    REVIEW = 1
    BLOCK = 2
    ALLOW = 3


ACTION_NAMES = np.array(["", "review", "block", "allow"], object)


def with_any(flags: Flags) -> list[int]:
    """The indexes of the rules that have a flag set, in an array that is `[rule, row]`."""
    return list(np.flatnonzero(flags.any(axis=1)).tolist())


def choose_actions(
    rules: Sequence["Rule"], matches: Flags, model_alerts: Flags
) -> NDArray[np.int8]:
    """The `RuleAction` for each row. `matches` is `[rule, row]`, and a dry run decides nothing."""
    actions = model_alerts.astype(np.int8)
    for at in with_any(matches):
        if not rules[at].dry_run:
            action = np.int8(RuleAction[rules[at].action.upper()])
            np.maximum(actions, matches[at] * action, out=actions)
    return actions


def raises_alert(actions: NDArray[np.int8]) -> Flags:
    alerts: Flags = (actions == RuleAction.REVIEW.value) | (actions == RuleAction.BLOCK.value)
    return alerts


@dataclass(frozen=True)
class RuleResults:
    """No rule matches a repeated transaction, or one that has no score."""

    rules: Sequence["Rule"]
    matches: Flags
    """As `[rule, row]`, including the matches of dry runs."""
    warming_up: Flags
    """As `[rule, row]`: the rule did not match, and one of its windows was not yet full."""
    missing: dict[str, Flags]
    """For each field that only rules read, the rows in which it is absent or unreadable."""
    model_alerts: Flags
    """The alerts that the model would raise without rules."""
    actions: NDArray[np.int8]

    def __getitem__(self, rows: Selection) -> "RuleResults":
        return replace(
            self,
            matches=self.matches[:, rows],
            warming_up=self.warming_up[:, rows],
            missing={name: flags[rows] for name, flags in self.missing.items()},
            model_alerts=self.model_alerts[rows],
            actions=self.actions[rows],
        )

    @property
    def action_names(self) -> Texts:
        """Empty where neither a rule nor the model asks for anything."""
        names: Texts = ACTION_NAMES[self.actions]
        return names

    @property
    def fired(self) -> Flags:
        """The matches without those of dry runs."""
        is_live = np.array([not rule.dry_run for rule in self.rules], bool)
        fired: Flags = self.matches & is_live[:, None]
        return fired

    @property
    def overridden(self) -> Flags:
        """The rows that would have raised an alert if no `allow` rule had matched."""
        alerting = [not rule.dry_run and rule.action != "allow" for rule in self.rules]
        would_alert = self.model_alerts | self.matches[np.array(alerting, bool)].any(axis=0)
        overridden: Flags = would_alert & (self.actions == RuleAction.ALLOW.value)
        return overridden

    def fired_names(self) -> Texts:
        """For each row, the names of the rules that fired, with commas between them."""
        names = np.full(len(self.actions), "", object)
        for rule, fired in zip(self.rules, self.fired, strict=True):
            names[fired] = [f"{n},{rule.name}" if n else rule.name for n in names[fired]]
        return names
