"""Compiles expressions to one list of numpy and Arrow calls, and runs it on batches.

A condition is compiled as two separate questions: where is it true, and where is it false? Each
answer is a plain mask, and null is where both say no. A rule needs only the first answer, so a
comparison in it usually costs one numpy call.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fraudstream.batch.arrays import from_numpy, from_texts
from fraudstream.batch.paths import ColumnPath
from fraudstream.expressions.functions import FUNCTIONS
from fraudstream.expressions.tree import (
    PREDICATES,
    Expression,
    ExpressionKind,
    TreeNode,
    WindowCall,
)
from fraudstream.expressions.vectors import (
    FLOAT_KINDS,
    Mask,
    from_arrow,
    is_null,
    is_true,
    to_arrow,
)

BATCH, ROWS = 0, 1
CONDITIONS = (*PREDICATES, "AND", "OR", "NOT", "in_list")
SAME_VALUES = (("boolean", "number"), ("time", "number"), ("id", "text"))
OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
NAMES = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater"}
NAMES |= {">=": "greater_equal"}
NUMBER_COMPARISONS = {op: getattr(np, name) for op, name in NAMES.items()}
NUMBER_COMPARISONS["!="] = lambda a, b: (a < b) | (a > b)  # numpy's is true for NaN.
TEXT_COMPARISONS = {op: getattr(pc, name) for op, name in NAMES.items()}


class Rows(Protocol):
    """The transactions to evaluate on. Each method returns one value for each row.

    Text and ids are Arrow strings. Numbers, times (in seconds since 1970) and booleans are Arrow or
    numpy arrays, in which NaN is null. A value that is missing or cannot be read is null.
    """

    def __len__(self) -> int: ...
    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Any: ...
    def convert(self, array: pa.Array, kind: ExpressionKind, /) -> Any: ...
    def window(self, call: WindowCall, /) -> Any: ...
    def in_list(self, name: str, ids: pa.Array, /) -> Any: ...
    def lookup(self, table: str, /, *parts: Any) -> Any: ...


class Evaluator:
    """Evaluates expressions together. What they share is read or computed once for each batch."""

    def __init__(self, expressions: Iterable[Expression]) -> None:
        self.expressions = tuple(expressions)
        self._values, self._vectors, self._matches = _Program(), _Program(), _Program()
        for root in (expression.root for expression in self.expressions):
            self._values.results.append(self._values.arrow(root))
            self._vectors.results.append(self._vectors.value(root))
            if root.kind == "boolean":
                self._matches.results.append(self._matches.where(root, True))

    def evaluate(self, batch: Rows) -> list[Any]:
        """An Arrow array for each expression. Kind "any" gives what `batch.column` returned."""
        return self._values.run(batch)

    def vectors(self, batch: Rows) -> list[Any]:
        """As `evaluate`, but numbers, times and conditions are numpy floats with NaN for null."""
        return self._vectors.run(batch)

    def matches(self, batch: Rows) -> list[Mask]:
        """Where each condition is true. Equal conditions share a mask, so do not change one."""
        if len(self._matches.results) != len(self.expressions):
            raise TypeError("Only expressions of kind 'boolean' can match.")
        return self._matches.run(batch)


class _Program:
    """Steps that each fill one slot from earlier slots. The compiling methods return a slot."""

    def __init__(self) -> None:
        self.slots: list[Any] = [None, None]
        self.steps: list[tuple[int, Callable[..., Any], tuple[int, ...]]] = []
        self.results: list[int] = []
        self._known: dict[Hashable, int] = {}

    def run(self, batch: Rows) -> list[Any]:
        slots = [batch, len(batch), *self.slots[2:]]
        with np.errstate(all="ignore"):
            for target, function, args in self.steps:
                if len(args) == 2:  # Most steps have two arguments, and unpacking is slow.
                    slots[target] = function(slots[args[0]], slots[args[1]])
                else:
                    slots[target] = function(*[slots[arg] for arg in args])
        return [slots[result] for result in self.results]

    def _step(self, function: Callable[..., Any], *args: int) -> int:
        """A step that is already in the program is not added again."""
        if (function, args) not in self._known:
            self._known[function, args] = len(self.slots)
            self.steps.append((len(self.slots), function, args))
            self.slots.append(None)
        return self._known[function, args]

    def _constant(self, value: Hashable, prepare: Callable[[Any], Any] | None = None) -> int:
        key = (type(value), value, prepare)
        if key not in self._known:
            self._known[key] = len(self.slots)
            self.slots.append(prepare(value) if prepare else value)
        return self._known[key]

    def _fold(self, function: Callable[..., Any], slots: Iterable[int]) -> int:
        result, *rest = slots
        for slot in rest:
            result = self._step(function, result, slot)
        return result

    def _literal(self, node: TreeNode) -> int:
        prepare = _float if node.kind in FLOAT_KINDS else _text
        return self._constant(node.value, None if node.kind == "any" else prepare)

    def _operands(self, nodes: tuple[TreeNode, ...]) -> list[int]:
        """Literals stay scalars, except in the first place, so the result is always an array."""
        rest = (self._literal(n) if n.op == "LITERAL" else self.value(n) for n in nodes[1:])
        return [self.value(nodes[0]), *rest]

    def _ask(self, method: str, kind: ExpressionKind, *args: int) -> int:
        answer = self._step(_ask, BATCH, self._constant(method), *args)
        return self._step(from_arrow, answer, self._constant(kind))

    def arrow(self, node: TreeNode) -> int:
        return self._step(to_arrow, self.value(node), self._constant(node.kind))

    def value(self, node: TreeNode) -> int:
        if node not in self._known:
            self._known[node] = self._value(node)
        return self._known[node]

    def _value(self, node: TreeNode) -> int:
        op, args, kind = node.op, node.args, node.kind
        floats = kind in FLOAT_KINDS
        choose = np.where if floats else _choose_text
        if op == "LITERAL":
            return self._step(_repeat if floats else pa.repeat, self._literal(node), ROWS)
        if op == "COLUMN":
            return self._ask("column", kind, self._constant(node.value), self._constant(kind))
        if isinstance(node.value, WindowCall):
            return self._ask("window", kind, self._constant(node.value))
        if op in CONDITIONS:
            return self._step(_boolean, self.where(node, True), self.where(node, False))
        if op in ("CAST", "CONVERT"):
            if args[0].kind == kind or (args[0].kind, kind) in SAME_VALUES:
                return self.value(args[0])
            return self._ask("convert", kind, self.arrow(args[0]), self._constant(kind))
        if op == "lookup":
            return self._ask(op, kind, self._literal(args[0]), *map(self.value, args[1:]))
        if op == "coalesce":
            return self._fold(_coalesce if floats else pc.coalesce, self._operands(args))
        if op == "nullif":
            equal, null = self.where(TreeNode("=", args), True), TreeNode("LITERAL", kind=kind)
            return self._step(choose, equal, self._literal(null), self.value(args[0]))
        if op in ("CASE", "CASE OF"):
            result = self.value(args[-1])
            for i in range(len(args) - 3, -1, -2):
                test = TreeNode("=", (args[0], args[i])) if op == "CASE OF" else args[i]
                result = self._step(choose, self.where(test, True), self.value(args[i + 1]), result)
            return result
        return self._call(node)

    def _call(self, node: TreeNode) -> int:
        compute = FUNCTIONS[node.op].compute
        assert compute is not None
        return self._step(compute, *self._operands(node.args))

    def where(self, node: TreeNode, wanted: bool) -> int:
        """The mask of the rows in which the condition has the wanted value, and so is not null."""
        op, args = node.op, node.args
        floats = bool(args) and args[0].kind in FLOAT_KINDS
        if op == "NOT":
            return self.where(args[0], not wanted)
        if op in ("AND", "OR"):
            join = np.logical_and if (op == "AND") == wanted else np.logical_or
            return self._fold(join, [self.where(arg, wanted) for arg in args])
        if op == "BETWEEN":
            bounds = TreeNode(">=", args[:2]), TreeNode("<=", args[::2])
            return self.where(TreeNode("AND", bounds), wanted)
        if op in OPPOSITES:
            op = op if wanted else OPPOSITES[op]
            if floats:
                return self._step(NUMBER_COMPARISONS[op], *self._operands(args))
            answer = self._step(TEXT_COMPARISONS[op], *self._operands(args))
            return self._step(is_true, answer)
        if op == "IS":
            if args[1].value is None:
                mask = self._is_null(args[0])
            else:
                mask = self.where(args[0], bool(args[1].value))
            return mask if wanted else self._step(np.logical_not, mask)
        if op == "IN" and (
            any(arg.op != "LITERAL" for arg in args[1:]) or (floats and len(args) < 9)
        ):
            tests = tuple(TreeNode("=", (args[0], arg)) for arg in args[1:])
            return self.where(TreeNode("OR", tests), wanted)
        if op == "IN":
            members = self._constant(tuple(a.value for a in args[1:]), _float if floats else _set)
            found = self._step(np.isin if floats else _is_in, self.value(args[0]), members)
        elif op == "in_list":
            ids, name = self._operands(args)
            listed = self._step(is_true, self._step(_ask, BATCH, self._constant(op), name, ids))
            found = self._step(np.greater, listed, self._is_null(args[0]))
        elif op in ("LIKE", "ILIKE"):
            found = self._step(is_true, self._call(node))
        else:
            return self._step(np.equal, self.value(node), self._constant(float(wanted), _float))
        return found if wanted else self._step(_neither, found, self._is_null(args[0]))

    def _is_null(self, node: TreeNode) -> int:
        if node.kind == "any":
            return self._step(_is_empty, self.value(node))
        return self._step(np.isnan if node.kind in FLOAT_KINDS else is_null, self.value(node))


def _ask(batch: Rows, method: str, *args: Any) -> Any:
    return getattr(batch, method)(*args)


def _is_empty(cells: Any) -> Mask:
    """Where cells that have not been validated are null, NaN or blank."""
    empty = (not c.strip() if isinstance(c, str) else c is None or c != c for c in cells)
    return np.fromiter(empty, np.bool_, len(cells))


def _float(value: Any) -> Any:
    return np.array(np.nan if value is None else value, np.float64)


def _text(value: str | None) -> pa.Scalar:
    return (pa.nulls(1, pa.string()) if value is None else from_texts([value]))[0]


def _set(values: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(from_texts(values))


def _is_in(texts: pa.Array, members: pc.SetLookupOptions) -> Mask:
    return is_true(pc.is_in(texts, options=members))


def _repeat(value: Any, rows: int) -> Any:
    return np.full(rows, value)


def _boolean(true: Mask, false: Mask) -> Any:
    return np.where(true | false, true, np.nan)


def _neither(first: Mask, second: Mask) -> Mask:
    return ~(first | second)


def _coalesce(first: Any, second: Any) -> Any:
    return np.where(np.isnan(first), second, first)


def _choose_text(mask: Mask, chosen: Any, otherwise: Any) -> pa.Array:
    return pc.if_else(from_numpy(mask), chosen, otherwise)
