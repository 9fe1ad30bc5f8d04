"""Translates the window calls of expressions into what the window store must keep and compute."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

from fraudstream.batch.times import Clock
from fraudstream.expressions import Expression, WindowCall
from fraudstream.expressions.tree import TreeNode
from fraudstream.features.computed_slots import slot_of, sources_of
from fraudstream.features.spec import DAY, DEFAULT_LABEL_DELAY, HistorySpec, LookupTable
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.released import ReleasedFeatures

LOOK_BACK = 30 * DAY
"""How far `previous` and `seconds_since` look, and `recent_outliers` for its quartiles."""
THOUSANDTHS = "thousandths:"
"""Begins the name of the slot in which models of format 1 keep the amount."""


@dataclass(frozen=True)
class WindowPlan:
    """The window functions to compute, and the expressions whose values they need, by slot name."""

    definitions: tuple[Definition, ...] = ()
    slots: Mapping[str, Expression] = field(default_factory=dict)
    label_delay: float = DEFAULT_LABEL_DELAY
    clock: Clock = Clock()  # noqa: RUF009
    warm_up: float = math.inf
    """A row with this much history counts as complete, even if a window is longer."""
    of_rules: tuple[Definition, ...] = ()
    """The definitions that rules use. The store says for each of them where it is not yet full."""
    only_of_rules: frozenset[Definition] = frozenset()
    """These have no bearing on whether the model's windows are full."""
    computed: Mapping[str, Expression] = field(default_factory=dict)
    """The slots that are not stored, but computed from `slots` with the lookup `tables`."""
    tables: Mapping[str, LookupTable] = field(default_factory=dict)
    keep: float = 0.0
    """Transactions are kept for this many seconds, even if no window needs them."""

    @classmethod
    def of(
        cls,
        expressions: Iterable[Expression],
        label_delay: float = DEFAULT_LABEL_DELAY,
        clock: Clock = Clock(),  # noqa: B008
        warm_up: float = math.inf,
    ) -> Self:
        calls = [call for expression in expressions for call in expression.windows]
        parts = [part for call in calls for part in (*call.entity, call.value) if part]
        definitions = tuple(dict.fromkeys(map(definition_of, calls)))
        computed = {slot_of(part): part for part in parts if part.tables}
        stored = [each for part in parts for each in (sources_of(part) if part.tables else [part])]
        slots = {slot_of(each): each for each in stored}
        return cls(definitions, slots, label_delay, clock, warm_up, computed=computed)

    @classmethod
    def of_released(cls, spec: HistorySpec, clock: Clock) -> Self:
        """For a model of format 1."""
        slots = {_entity_slot(name): _entity(name) for name in spec.entities}
        features = released_features(spec)
        if spec.amount is not None:
            amount = Expression(TreeNode("COLUMN", (), "number", (spec.amount,)))
            slots[THOUSANDTHS + spec.amount] = amount
        return cls(tuple(features.definitions), slots, spec.label_delay, clock)

    def with_rules(self, rules: "WindowPlan") -> "WindowPlan":
        """The windows of a model's plan and of its rules, with the settings of the model."""
        return replace(
            self,
            definitions=tuple(dict.fromkeys(self.definitions + rules.definitions)),
            slots={**self.slots, **rules.slots},
            of_rules=rules.definitions,
            only_of_rules=frozenset(rules.definitions).difference(self.definitions),
        )

    def keeping(self, values: Iterable[Expression]) -> "WindowPlan":
        """The same windows, in a store that also keeps these values of each transaction."""
        return replace(self, slots={**self.slots, **{slot_of(each): each for each in values}})

    def with_pauses(self, entities: Sequence[str], longest: float) -> "WindowPlan":
        """Also compute each entity's `pause_of`, which the checks of a feed need for any model."""
        pauses = [pause_of(name, longest) for name in entities]
        plan = self.keeping(map(_entity, entities))
        return replace(plan, definitions=tuple(dict.fromkeys([*self.definitions, *pauses])))

    @cached_property
    def places(self) -> dict[Definition, int]:
        return {definition: place for place, definition in enumerate(self.definitions)}

    @cached_property
    def slowest_to_fill(self) -> tuple[Definition, ...]:
        """Of the model's definitions that read the same slots, the one that needs most history."""
        of_model = (each for each in self.definitions if each not in self.only_of_rules)
        ordered = sorted(of_model, key=self.history_for)
        return tuple({(d.entity, d.value, d.uses_outcomes): d for d in ordered}.values())

    @property
    def longest(self) -> float:
        return max((definition.reach for definition in self.definitions), default=0.0)

    def history_for(self, definition: Definition) -> float:
        """How many seconds of transactions fill the definition's window."""
        return definition.reach + self.label_delay * definition.uses_outcomes


def definition_of(call: WindowCall) -> Definition:
    value = slot_of(call.value) if call.value else ""
    return _definition(call.function, tuple(map(slot_of, call.entity)), value, call.seconds, call.n)


@lru_cache(maxsize=4096)
def _definition(
    function: str, entity: tuple[str, ...], value: str, seconds: float | None, n: int | None
) -> Definition:
    baseline = LOOK_BACK if function == "recent_outliers" else 0.0
    return Definition(function, entity, value, float(seconds or LOOK_BACK), n or 1, baseline)


def pause_of(entity: str, longest: float) -> Definition:
    """The seconds since the entity's last transaction, for a model with this longest window."""
    return _definition("seconds_since", (_entity_slot(entity),), "", min(longest, LOOK_BACK), 1)


def released_slots(spec: HistorySpec) -> tuple[str, str | None]:
    """The slots of the card and of the amount, as `changelog.decode_released` needs them."""
    return _entity_slot(spec.entities[0]), spec.amount and THOUSANDTHS + spec.amount


def released_features(spec: HistorySpec) -> ReleasedFeatures:
    entities = list(map(_entity_slot, spec.entities))
    return ReleasedFeatures(entities, released_slots(spec)[1], spec.windows)


def _entity(name: str) -> Expression:
    return Expression(TreeNode("COLUMN", (), "id", (name,)))


def _entity_slot(name: str) -> str:
    return slot_of(_entity(name))
