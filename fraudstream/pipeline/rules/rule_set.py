"""The rules of a file, made ready to run beside one model."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, is_missing
from fraudstream.batch.card_numbers import mask_cards
from fraudstream.batch.names import fold
from fraudstream.batch.times import Clock, shown_time
from fraudstream.batch.validation import Validator, ValueKind
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Evaluator, Expression, ExpressionKind
from fraudstream.expressions.errors import unknown_name
from fraudstream.expressions.rows import VALUE_KINDS
from fraudstream.expressions.tree import TreeNode
from fraudstream.expressions.vectors import FLOAT_KINDS
from fraudstream.features.plan import WindowPlan
from fraudstream.features.values import WindowValues, on_hashes
from fraudstream.messages.alert import Value
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.display import shown_number, shown_text
from fraudstream.pipeline.rules import conditions
from fraudstream.pipeline.rules.conditions import SCORE, fields_of, inputs_of
from fraudstream.pipeline.rules.file import Rule, RulesFile
from fraudstream.pipeline.rules.results import Flags, RuleResults, choose_actions, with_any
from fraudstream.pipeline.rules.rows import RuleRows, with_list_columns

MAX_SHOWN = 20
"""An alert has the values of this many rules, and this many of each, so that it stays small."""


class RuleSet:
    """It holds no state, so threads can share it."""

    def __init__(self, file: RulesFile, card: ModelCard) -> None:
        """Raises `FraudstreamError` with the line of a rule that is wrong."""
        self.file, self.version, self.rules = file, file.version, tuple(file.toml.content.rule)
        self._roles, self._clock = card.roles, card.features.clock or Clock()
        self.conditions: list[Expression] = []
        for at, rule in enumerate(self.rules):
            with file.toml.at("rule", at, "when"):
                self.conditions.append(
                    conditions.parse_condition(rule.when, card, file.lists, self.conditions)
                )
        self._kinds = _kinds_to_read(self.conditions, conditions.known_kinds(card))
        self._id_names = {"id", card.roles.id} - {*card.fields.names}
        given = {SCORE, *self._id_names, *card.fields.names}
        self.fields: dict[str, ValueKind] = {
            name: VALUE_KINDS[kind] for name, kind in self._kinds.items() if name not in given
        }
        """The fields that must be read besides the model's own. Any value may be missing."""
        optional = set(map(fold, file.toml.content.optional_fields))
        self.expected_fields = [name for name in self.fields if fold(name) not in optional]
        """The fields among those that a file or a feed must have."""
        self._windowed = [
            (at, condition.windows, conditions.can_fire_on_null_window(condition))
            for at, condition in enumerate(self.conditions)
            if condition.windows
        ]
        self.windows = WindowPlan.of(self.conditions).definitions
        self._evaluator = Evaluator(
            Expression(with_list_columns(on_hashes(each).root)) for each in self.conditions
        )

    def added_to(self, plan: WindowPlan | None) -> WindowPlan | None:
        """The model's windows together with those of the rules, or `None` if neither has any.

        The entities and the amount are always kept, so that later rules find their history.
        """
        if plan is None and not self._windowed:
            return None
        kept = [TreeNode("COLUMN", (), "id", (name,)) for name in self._roles.entities]
        kept += [TreeNode("COLUMN", (), "number", (name,)) for name in [self._roles.amount] if name]
        own = WindowPlan.of(self.conditions).keeping(map(Expression, kept))
        return (plan or WindowPlan(clock=self._clock)).with_rules(own)

    @property
    def reads_id(self) -> bool:
        return not self._id_names.isdisjoint(self._kinds)

    def readers_of(self, field: str) -> list[int]:
        """The indexes of the rules that read a field."""
        return [at for at, each in enumerate(self.conditions) if field in dict(fields_of(each))]

    def require_fields(self, found: Collection[str], source: str, names: Collection[str]) -> None:
        """Raise `FraudstreamError` unless every expected field was `found` in a file or a feed.

        `names` are all the names there. The error suggests the nearest one.
        """
        for field in self.expected_fields:
            if field not in found:
                at = self.readers_of(field)[0]
                with self.file.toml.at("rule", at, "when"):
                    hint = unknown_name("field", field, map(mask_cards, names))
                    raise FraudstreamError(
                        f"The rule {self.rules[at].name!r} reads a field that is not in {source}. "
                        + ("" if fold(field) in map(fold, names) else f"{hint} ")
                        + f'If it may be absent, write optional_fields = ["{field}"] at the top '
                        "of the rules file."
                    )

    def apply(
        self, batch: Batch, scores: Floats, model_alerts: Flags, windows: WindowValues | None
    ) -> RuleResults:
        values = self._values(batch, scores)
        rows = self._rows(batch, values, windows)
        matches = np.array(self._evaluator.matches(rows), bool).reshape(len(self.rules), len(batch))
        warming_up = np.zeros(matches.shape, bool)
        for at, calls, can_fire_on_null in self._windowed:
            partial = np.logical_or.reduce([rows.partial(call) for call in calls])
            if can_fire_on_null:
                matches[at] &= ~partial
            warming_up[at] = partial & ~matches[at]
        undecided = np.isnan(scores) if windows is None else np.isnan(scores) | windows.repeats
        if undecided.any():
            matches[:, undecided] = warming_up[:, undecided] = False
        missing = {name: is_missing(values[name]) for name in self.fields}
        actions = choose_actions(self.rules, matches, model_alerts)
        return RuleResults(self.rules, matches, warming_up, missing, model_alerts, actions)

    def explain(
        self, batch: Batch, scores: Floats, results: RuleResults, windows: WindowValues | None
    ) -> list[dict[Rule, dict[str, Value]]]:
        """For each row, the rules that fired, with their values as people may see them."""
        explained: list[dict[Rule, dict[str, Value]]] = [{} for _ in range(len(batch))]
        fired = results.fired
        if not fired.any():
            return explained
        values = self._values(batch, scores)
        rows = self._rows(batch, values, windows)
        for at in with_any(fired):
            rule, chosen, seen = self.rules[at], fired[at].nonzero()[0], {}
            for node in list(dict.fromkeys(inputs_of(self.conditions[at].root)))[:MAX_SHOWN]:
                if node.op == "COLUMN":
                    name = str(node.value[0])
                    seen[name] = self._shown(values[name][chosen], self._kinds[name])
                elif node.kind in FLOAT_KINDS:  # Of an earlier text, only a hash is kept.
                    name = mask_cards(node.value.text)
                    seen[name] = self._shown(rows.window(node.value)[chosen], node.kind)
            for place, row in enumerate(chosen):
                columns = seen.items() if len(explained[row]) < MAX_SHOWN else ()
                explained[row][rule] = {name: shown[place] for name, shown in columns}
        return explained

    def _values(self, batch: Batch, scores: Floats) -> dict[str, NDArray[Any]]:
        def read(name: str) -> NDArray[Any]:
            if name == SCORE:
                return scores
            if name in self._id_names:
                return batch.ids
            return batch.field(name) if name in batch.fields else np.full(len(batch), np.nan)

        # A column of a wide array is slow to compare, and many rules may do so.
        return {name: np.ascontiguousarray(read(name)) for name in self._kinds}

    def _rows(
        self, batch: Batch, values: dict[str, NDArray[Any]], windows: WindowValues | None
    ) -> RuleRows:
        validator = Validator(self._clock)
        return RuleRows(batch, validator, windows, values, self._kinds, self.file.lists)

    def _shown(self, values: NDArray[Any], kind: ExpressionKind) -> list[Value]:
        if values.dtype == object:
            return [shown_text(text) or None for text in values]
        show = shown_time if kind == "time" and self._clock.calendar else shown_number
        return list(map(show, values.tolist()))


def _kinds_to_read(
    all_conditions: list[Expression], known: dict[str, ExpressionKind]
) -> dict[str, ExpressionKind]:
    """A field that is used in several ways is read as text, which each use then converts."""
    uses: dict[str, set[ExpressionKind]] = {}
    for name, kind in (field for each in all_conditions for field in fields_of(each)):
        uses.setdefault(name, set()).update({kind} - {"any"})
    return {
        name: known.get(name) or (kinds.pop() if len(kinds) == 1 else "text")
        for name, kinds in uses.items()
    }
