"""Checks the condition of a rule against what a model says about the fields."""

from collections.abc import Collection, Iterable, Iterator

from fraudstream.batch.names import fold
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Expression, ExpressionKind, WindowCall, converter, parse
from fraudstream.expressions.tree import TreeNode
from fraudstream.features.values import on_hashes
from fraudstream.model.card import ModelCard

SCORE = "score"
HIDES_NULL = ("IS", "coalesce", "nullif", "least", "greatest", "CASE", "CASE OF")
"""These can give a value although an argument is null."""


def known_kinds(card: ModelCard) -> dict[str, ExpressionKind]:
    """The fields whose kind the model knows. `score` is always the model's own."""
    roles = card.roles
    kinds: dict[str, ExpressionKind] = {SCORE: "number"}
    for column in card.fields.columns:
        kinds.setdefault(column.name, "text" if column.kind == "category" else column.kind)
    for name in filter(None, ("id", roles.id, *roles.entities)):
        kinds.setdefault(name, "id")
    if roles.time:
        kinds.setdefault(roles.time, "time")
    if roles.amount:
        kinds.setdefault(roles.amount, "number")
    return kinds


def parse_condition(
    text: str, card: ModelCard, lists: Collection[str], earlier: Iterable[Expression]
) -> Expression:
    """A field gets the spelling that it has in the model, or else in the `earlier` conditions."""
    kinds = known_kinds(card)
    for name in (name for condition in earlier for name, _ in fields_of(condition)):
        kinds.setdefault(name, "any")
    convert = converter(Validator(card.features.clock or Clock()))
    condition = parse(text, convert, kind="boolean", columns=kinds, stateful=True, lists=lists)
    on_hashes(condition)
    if any(len(path) > 1 for path, _ in condition.columns):
        raise FraudstreamError(
            "A rule cannot read a nested field. Give it a name in a mapping file."
        )
    for name, _ in fields_of(condition):
        if card.roles.label and fold(name) == fold(card.roles.label):
            raise FraudstreamError(
                f"{name} is the label, which is not known when a transaction is scored. "
                "Use known_frauds(entity, window) for the frauds that were reported earlier."
            )
    for call in condition.windows:
        parts = [part for part in (call.value, *call.entity) if part]
        if any(part.lists for part in parts):
            raise FraudstreamError(
                f"A list can change, so in_list cannot be used inside {call.function}."
            )
        if any(name == SCORE for part in parts for name, _ in fields_of(part)):
            raise FraudstreamError(f"Scores are not kept, so {call.function} cannot use score.")
        if card.roles.time is None:
            raise FraudstreamError(
                f"{call.function} needs the time of each transaction, and model {card.name} has "
                "no time column. Train the model with --time."
            )
    return condition


def fields_of(expression: Expression) -> list[tuple[str, ExpressionKind]]:
    return [(str(path[0]), kind) for path, kind in expression.columns]


def inputs_of(node: TreeNode) -> Iterator[TreeNode]:
    """The window calls of a condition, and the fields outside them."""
    if node.op == "COLUMN" or isinstance(node.value, WindowCall):
        yield node
    else:
        for arg in node.args:
            yield from inputs_of(arg)


def can_fire_on_null_window(condition: Expression) -> bool:
    """Whether a null window could pass for a real answer, as in `seconds_since(card) IS NULL`."""
    return any(node.op in HIDES_NULL and Expression(node).windows for node in condition.root.walk())
