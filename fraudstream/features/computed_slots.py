"""Values of a window that depend on a model's lookup tables, such as a transaction's risk.

Each training gives other tables, so these values are never stored in a changelog. They are
computed from values that are the same for all models. A new model therefore finds full windows.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fraudstream.expressions import ColumnPath, Evaluator, Expression, ExpressionKind
from fraudstream.expressions.tree import TreeNode
from fraudstream.features.lookups import Lookups
from fraudstream.features.windows.events import Events, Floats, as_numbers

TIME = "time"
"""Stands for the event's own time, which needs no slot."""


def slot_of(expression: Expression) -> str:
    """Stored state uses these names."""
    return f"{expression.kind}:{expression.text}"


class ComputedSlot:
    """Computes an expression from stored events. A time in it is the time of the event."""

    def __init__(self, expression: Expression, lookups: Lookups) -> None:
        self.sources = tuple(map(slot_of, sources_of(expression)))
        self._evaluator = Evaluator([Expression(_on_slots(expression.root))])
        self._lookups = lookups

    def can_read(self, events: Events) -> bool:
        return all(name in events.keys or name in events.values for name in self.sources)

    def values(self, events: Events) -> Floats:
        rows: Any = _EventRows(events, self._lookups)
        values: Floats = self._evaluator.vectors(rows)[0]
        return values


class _EventRows:
    def __init__(self, events: Events, lookups: Lookups) -> None:
        self._events, self.lookup = events, lookups

    def __len__(self) -> int:
        return len(self._events)

    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Floats:
        name, events = str(path[0]), self._events
        if name == TIME:
            return events.times
        return events.values[name] if name in events.values else as_numbers(events.keys[name])


def sources_of(expression: Expression) -> Iterator[Expression]:
    """The values that must be stored so that the expression can be computed again."""
    root = expression.root
    if _is_source(root):
        yield expression
    else:
        for argument in root.args:
            yield from sources_of(Expression(argument))


def _is_source(node: TreeNode) -> bool:
    return node.kind in ("text", "id") or (node.op == "COLUMN" and node.kind != "time")


def _on_slots(node: TreeNode) -> TreeNode:
    if _is_source(node):
        return TreeNode("COLUMN", (), "number", (slot_of(Expression(node)),))
    if node.op == "COLUMN":
        return replace(node, value=(TIME,))
    return replace(node, args=tuple(map(_on_slots, node.args)))
