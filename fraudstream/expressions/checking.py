"""Checks an expression, and decides from the context which kind each of its values has."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from fraudstream.batch.arrays import from_numpy, from_texts
from fraudstream.batch.names import fold
from fraudstream.batch.paths import quote
from fraudstream.errors import FraudstreamError
from fraudstream.expressions.errors import ExpressionError, unknown_name
from fraudstream.expressions.functions import FUNCTIONS, STATEFUL_FUNCTIONS
from fraudstream.expressions.tree import (
    COMPARISONS,
    Expression,
    ExpressionKind,
    TreeNode,
    WindowCall,
)
from fraudstream.expressions.vectors import FLOAT_KINDS, from_arrow

MAX_LENGTH = 10_000
MAX_PATTERN = 200
MAX_TEXT_GROWTH = 50
MAX_WINDOW_DAYS = 90
WHOLE_NUMBERS = {"n": (1, 100), "quartile": (1, 3), "position": (1, 10_000), "count": (0, 10_000)}
UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
SIGNATURES = FUNCTIONS | STATEFUL_FUNCTIONS
CONVERTED_FROM: dict[ExpressionKind, tuple[ExpressionKind, ...]] = {
    "number": ("boolean", "time"),
    "time": ("number", "text"),
    "text": ("id", "number"),
    "id": ("text", "number"),
}
"""The conversions that need no CAST."""
NOUNS = {"number": "a number", "text": "text", "boolean": "a condition", "time": "a time"}
NOUNS |= {"id": "an id"}


def parse(
    text: str,
    convert: Callable[[pa.Array, ExpressionKind], Any],
    *,
    kind: ExpressionKind = "any",
    columns: Mapping[str, ExpressionKind] | None = None,
    other_columns: bool = True,
    stateful: bool = False,
    lists: Collection[str] | None = None,
    tables: Collection[str] = (),
) -> Expression:
    """Check an expression, or raise `ExpressionError`.

    `convert` reads its literals, as `Rows.convert` does. `kind` is the result that is required.
    `columns` has the kinds of the known columns, with "any" where the context is to decide. Without
    `other_columns`, any other column is refused. `lists` has the names that `in_list` may use,
    and `tables` those that `lookup` may use.
    """
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"The limit is {MAX_LENGTH:,} characters.", MAX_LENGTH)
    if invalid := re.search("[\0\ud800-\udfff]", text):
        raise ExpressionError("This character is not allowed.", invalid.start())
    from fraudstream.expressions.syntax import read_tree  # sqlglot is slow to import.

    checker = _Checker(convert, columns or {}, other_columns, stateful, lists, tables)
    root = checker.check(read_tree(text), kind)
    _text_growth(root)
    return Expression(root)


@dataclass(frozen=True)
class _Checker:
    convert: Callable[[pa.Array, ExpressionKind], Any]
    columns: Mapping[str, ExpressionKind]
    other_columns: bool
    stateful: bool
    lists: Collection[str] | None
    tables: Collection[str]

    def check(self, node: TreeNode, wanted: ExpressionKind, explicit: bool = False) -> TreeNode:
        """The node with all its kinds decided, converted to `wanted` unless that is "any"."""
        if node.op == "LITERAL":
            return self._literal(node, wanted)
        kind = self._own_kind(node)
        if kind == "any":
            kind = "text" if wanted == "any" and node.op != "COLUMN" else wanted
        node = self._operation(replace(node, kind=kind), wanted)
        if explicit or wanted in ("any", node.kind):
            return node
        if node.kind not in CONVERTED_FROM.get(wanted, ()):
            advice = (
                "Compare it with a value" if wanted == "boolean" else f"Use CAST(... AS {wanted})"
            )
            problem = f"This is {NOUNS[node.kind]}, but {NOUNS[wanted]} is needed. {advice}."
            raise ExpressionError(problem, node.position)
        return TreeNode("CONVERT", (node,), wanted, position=node.position)

    def _own_kind(self, node: TreeNode) -> ExpressionKind:
        """The kind that the node has in every context, or "any" if the context decides."""
        op, args = node.op, node.args
        if op == "COLUMN":
            return self._column(node).kind
        if op == "cast" and len(args) == 2:
            return args[1].kind
        if op in ("+", "-"):
            # A time that is moved by seconds is a time. The difference of two times is a number.
            left, right = map(self._own_kind, args)
            moved = (left, right) == ("time", "number") or (
                op == "+" and (left == "time") != (right == "time")
            )
            return "time" if moved else "number"
        if op in ("CASE", "CASE OF"):
            return self._common_kind([*args[1 + (op == "CASE OF") :: 2], args[-1]])
        if op in SIGNATURES and SIGNATURES[op].result == "any":
            roles = zip(args, _parameters(node), strict=True)
            return self._common_kind([arg for arg, role in roles if role == "value"])
        if op in SIGNATURES:
            return SIGNATURES[op].result
        return node.kind if op == "LITERAL" else "boolean"

    def _common_kind(self, nodes: Sequence[TreeNode], ordered: bool = False) -> ExpressionKind:
        """The kind that values are compared or combined as. Literals adapt to the other values."""
        literals = [node for node in nodes if node.op == "LITERAL"]
        kinds = {self._own_kind(node) for node in nodes if node.op != "LITERAL"} - {"any"}
        written = {node.kind for node in literals}
        if ordered:
            dates = any(re.match(r"'\d{4}-\d\d-\d\d", node.source) for node in literals)
            if "time" in kinds or (dates and not kinds):
                return "time"
            kinds = (kinds or written) - {"any"}
            return (
                "text"
                if kinds and kinds <= {"text", "id"} and "number" not in written
                else "number"
            )
        if not kinds:  # A float would lose the last digits of a card number.
            long = any(re.fullmatch(r"\d{12,}", node.source) for node in literals)
            kinds = {"id"} if long or written >= {"number", "text"} else written
        order: tuple[ExpressionKind, ...] = ("id", "time", "number", "text", "boolean")
        return next((kind for kind in order if kind in kinds), "any")

    def _compared(self, nodes: Sequence[TreeNode], ordered: bool = False) -> list[TreeNode]:
        for node in nodes:
            if node.source == "NULL":
                problem = "A comparison with NULL is never true. Use IS NULL or IS NOT NULL."
                raise ExpressionError(problem, node.position)
        kind = self._common_kind(nodes, ordered)
        return [self.check(node, "id" if kind == "any" else kind) for node in nodes]

    def _operation(self, node: TreeNode, wanted: ExpressionKind) -> TreeNode:
        op, args = node.op, list(node.args)
        if op == "COLUMN":
            return replace(node, value=self._column(node).value)
        if op == "cast" and [arg.op == "AS" for arg in args] == [False, True]:
            op, args = "CAST", [self.check(args[0], node.kind, explicit=True)]
        elif op in (*COMPARISONS, "IN", "BETWEEN"):
            args = self._compared(args, ordered=op not in ("=", "!=", "IN"))
        elif op == "IS" and args[1].source in ("NULL", "TRUE", "FALSE"):
            kind = self._own_kind(args[0]) if args[1].source == "NULL" else "boolean"
            # A column of no known kind stays so, because it may hold an object or an array.
            args[0] = self.check(args[0], kind)
        elif op in ("+", "-"):
            kinds = [self._own_kind(arg) for arg in args]
            moved = wanted == "time" and kinds == ["any", "number"]
            node = replace(node, kind="time") if moved else node
            both = op == "-" and "time" in kinds and node.kind == "number"
            for i, kind in enumerate(kinds):
                is_time = kind == "time" or (both and kind != "number") or (moved and i == 0)
                args[i] = self.check(args[i], "time" if is_time else "number")
        elif op in ("CASE", "CASE OF"):
            first = int(op == "CASE OF")
            tests = args[first:-1:2]
            if first:
                args[0], *tests = self._compared([args[0], *tests])
            args[first:-1:2] = tests if first else [self.check(test, "boolean") for test in tests]
            for i in (*range(first + 1, len(args), 2), -1):
                args[i] = self.check(args[i], node.kind)
        elif op in SIGNATURES:
            return self._call(node)
        else:
            names = [name for name in (*SIGNATURES, "cast") if name.islower()]
            problem = {
                "cast": "Write a conversion like CAST(amount AS number).",
                "AS": "AS can be used only in CAST(value AS type).",
                "IS": "IS must be followed by NULL, TRUE or FALSE. Use = to compare values.",
                "TUPLE": "Several values in parentheses can be only an entity, or follow IN.",
            }.get(op) or unknown_name("function", op, names)
            raise ExpressionError(problem, node.position)
        return replace(node, op=op, args=tuple(args))

    def _call(self, node: TreeNode) -> TreeNode:
        roles, is_stateful = _parameters(node), node.op in STATEFUL_FUNCTIONS
        if (is_stateful and not self.stateful) or ("list" in roles and self.lists is None):
            problem = f"{node.op} cannot be used here: only this transaction's values can."
            raise ExpressionError(problem, node.position)
        if "table" in roles and not self.tables:
            problem = f"{node.op} cannot be used here: only the features that train derives can."
            raise ExpressionError(problem, node.position)
        inner = replace(self, stateful=False) if is_stateful else self
        pairs = zip(node.args, roles, strict=True)
        args = tuple(inner._argument(arg, role, node.kind) for arg, role in pairs)
        if not is_stateful:
            return replace(node, args=args)
        given = dict(zip(roles, args, strict=True))
        entity, window, n = given.pop("entity"), given.pop("window", None), given.pop("n", None)
        node = replace(node, args=args[:-1] if n and n.value == 1 else args)
        n = n or given.pop("quartile", None)
        call = WindowCall(
            function=node.op,
            kind=node.kind,
            entity=tuple(map(Expression, entity.args if entity.op == "TUPLE" else [entity])),
            value=next(map(Expression, given.values()), None),
            seconds=window.value if window else None,
            n=n.value if n else 1 if "n?" in SIGNATURES[node.op].parameters else None,
            text=Expression(node).text,
        )
        return replace(node, value=call)

    def _argument(self, node: TreeNode, role: str, result: ExpressionKind) -> TreeNode:
        if role == "entity" and node.op == "TUPLE":
            return replace(node, args=tuple(self._argument(a, "key", result) for a in node.args))
        if role in ("entity", "key"):
            if node.op == "LITERAL":
                raise ExpressionError(
                    "A column is needed here, without single quotes.", node.position
                )
            if self._own_kind(node) in ("boolean", "time"):
                return TreeNode("CONVERT", (self.check(node, "number"),), "id")
            return self.check(node, "text" if self._own_kind(node) == "text" else "id")
        if role == "part":
            return self.check(node, "text" if self._own_kind(node) == "text" else "number")
        if role == "value" or role in NOUNS:
            return self.check(node, result if role == "value" else cast(ExpressionKind, role))
        return self._constant(node, role)

    def _constant(self, node: TreeNode, role: str) -> TreeNode:
        """A literal that sets up its function. Its kind is "any", and its value stays in Python."""
        text = node.value if (node.op, node.kind) == ("LITERAL", "text") else None
        if role in WHOLE_NUMBERS:
            low, high = WHOLE_NUMBERS[role]
            if node.source.isdigit() and low <= node.value <= high:
                return TreeNode("LITERAL", value=int(node.value), source=str(int(node.value)))
            problem = f"A whole number from {low} to {high:,} is needed here."
        elif role == "window":
            match = re.fullmatch("([0-9]{1,9}) ?([dhms])", text or "")
            seconds = int(match[1]) * UNITS[match[2]] if match else 0
            if 0 < seconds <= MAX_WINDOW_DAYS * UNITS["d"]:
                unit = next(unit for unit, size in UNITS.items() if seconds % size == 0)
                return TreeNode(
                    "LITERAL", value=seconds, source=f"'{seconds // UNITS[unit]}{unit}'"
                )
            problem = f"A window from '1s' to '{MAX_WINDOW_DAYS}d' is needed, such as '5m' or '2h'."
        elif text is None or len(text) > MAX_PATTERN:
            problem = f"Text in single quotes, of at most {MAX_PATTERN} characters, is needed here."
        elif role == "list" and text not in (self.lists or ()):
            problem = unknown_name("list", text, self.lists or ())
        elif role == "table" and text not in self.tables:
            problem = unknown_name("table", text, self.tables)
        else:
            return TreeNode("LITERAL", value=text, source=quote(text))
        raise ExpressionError(problem, node.position)

    def _column(self, node: TreeNode) -> TreeNode:
        """The column under its declared name, which may differ in letter case and in spaces."""
        name, *rest = node.value
        if name not in self.columns:
            name = next((known for known in self.columns if fold(known) == fold(name)), name)
        if name not in self.columns and not self.other_columns:
            raise ExpressionError(unknown_name("column", name, self.columns), node.position)
        return replace(
            node, value=(name, *rest), kind="any" if rest else self.columns.get(name, "any")
        )

    def _literal(self, node: TreeNode, wanted: ExpressionKind) -> TreeNode:
        if node.value is None:
            return replace(node, kind="text" if wanted == "any" else wanted)
        value, kind = node.value, node.kind if wanted == "any" else wanted
        if kind != node.kind and (node.kind, kind) != ("boolean", "number"):
            if node.kind == "number" and kind in FLOAT_KINDS:
                array = from_numpy(np.array([value]))
            else:  # A long number keeps all its digits as text.
                array = from_texts([value if node.kind == "text" else node.source.lower()])
            try:
                converted = from_arrow(self.convert(array, kind), kind)[0]
                value = float(converted) if kind in FLOAT_KINDS else converted.as_py()
            except (FraudstreamError, ValueError):
                value = None
        if value is None or (kind in FLOAT_KINDS and not math.isfinite(value)):
            raise ExpressionError(f"This value cannot be read as {NOUNS[kind]}.", node.position)
        return replace(node, kind=kind, value=value)


def _parameters(call: TreeNode) -> list[str]:
    """The parameter that each argument of the call is given for."""
    declared, given = SIGNATURES[call.op].parameters.split(), len(call.args)
    names = [name.rstrip("?.") for name in declared]
    if declared[-1].endswith("..."):
        names += names[-1:] * (given - len(names))
    if not sum(not name.endswith("?") for name in declared) <= given <= len(names):
        usage = ", ".join(declared).replace("?", " (optional)")
        raise ExpressionError(f"{call.op} takes these arguments: {usage}.", call.position)
    return names[:given]


def _text_growth(node: TreeNode) -> float:
    """How many times longer than a column the node's text can be. This bounds its memory."""
    growths = [_text_growth(arg) for arg in node.args]
    growth = sum(growths) if node.op == "||" else max(growths, default=1)
    if node.op == "LITERAL":
        growth = len(node.source) / MAX_PATTERN
    elif node.op == "replace":
        old, new = (len(arg.value.encode()) for arg in node.args[1:])
        growth = growths[0] * max(1, new / max(1, old))
    if growth > MAX_TEXT_GROWTH:
        problem = f"This could make text more than {MAX_TEXT_GROWTH} times as long as its input."
        raise ExpressionError(problem, node.position)
    return 1 if node.kind in FLOAT_KINDS else growth
