"""Expressions as immutable trees, and their canonical text."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from fraudstream.batch.paths import ColumnPath, format_path

ExpressionKind = Literal["number", "text", "boolean", "time", "id", "any"]

COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
PREDICATES = (*COMPARISONS, "IN", "BETWEEN", "LIKE", "ILIKE", "IS")
LEVELS = (("OR",), ("AND",), ("NOT",), PREDICATES, ("||",), ("+", "-"), ("*", "/", "%"), ("NEG",))
PRECEDENCE = {op: level for level, ops in enumerate(LEVELS) for op in ops}


@dataclass(frozen=True)
class TreeNode:
    """One operation. `op` is the name of a function, or an operator or construct in capitals.

    A COLUMN has its path as `value`. A LITERAL has its converted value there, and in `source` what
    the user wrote. CONVERT is a CAST that the user did not need to write.
    """

    op: str
    args: tuple["TreeNode", ...] = ()
    kind: ExpressionKind = "any"
    value: Any = None
    source: str = field(default="", compare=False)
    position: int = field(default=0, compare=False)

    def walk(self) -> Iterator["TreeNode"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


@dataclass(frozen=True)
class Expression:
    """A checked expression. Two that compute the same tree are equal, however they were written."""

    root: TreeNode = field(repr=False)

    @property
    def kind(self) -> ExpressionKind:
        return self.root.kind

    @cached_property
    def text(self) -> str:
        """The canonical text, which parses to an equal expression. It can hold card numbers."""
        return _format(self.root)

    @cached_property
    def columns(self) -> tuple[tuple[ColumnPath, ExpressionKind], ...]:
        """Each path and the kind it is read as, including those inside stateful calls."""
        found = (node for node in self.root.walk() if node.op == "COLUMN")
        return tuple(dict.fromkeys((node.value, node.kind) for node in found))

    @cached_property
    def windows(self) -> tuple["WindowCall", ...]:
        found = (node.value for node in self.root.walk() if isinstance(node.value, WindowCall))
        return tuple(dict.fromkeys(found))

    @cached_property
    def lists(self) -> tuple[str, ...]:
        found = (node.args[1].value for node in self.root.walk() if node.op == "in_list")
        return tuple(dict.fromkeys(found))

    @cached_property
    def tables(self) -> tuple[str, ...]:
        found = (node.args[0].value for node in self.root.walk() if node.op == "lookup")
        return tuple(dict.fromkeys(found))


@dataclass(frozen=True)
class WindowCall:
    """A call of a stateful function, whose result is of kind `kind`."""

    function: str
    kind: ExpressionKind
    entity: tuple[Expression, ...]
    value: Expression | None = None
    seconds: int | None = None
    n: int | None = None
    text: str = field(default="", compare=False, repr=False)


def _format(node: TreeNode, lowest: int = 0) -> str:
    """The node's text, in parentheses if its precedence is below `lowest`."""
    op, level = node.op, PRECEDENCE.get(node.op, -1)
    if op == "CONVERT":
        return _format(node.args[0], lowest)
    first = level if op in ("||", "+", "-", "*", "/", "%") else level + 1
    args = [_format(arg, level + 1 if i else first) for i, arg in enumerate(node.args)]
    match op:
        case "COLUMN":
            text = format_path(node.value)
        case "LITERAL":
            text = node.source
        case "NOT":
            text = f"NOT {args[0]}"
        case "NEG":  # Two minus signs together would begin a comment.
            text = f"-({args[0]})" if args[0].startswith("-") else f"-{args[0]}"
        case "IN":
            text = f"{args[0]} IN ({', '.join(args[1:])})"
        case "BETWEEN":
            text = "{} BETWEEN {} AND {}".format(*args)
        case "CAST":
            text = f"CAST({args[0]} AS {node.kind})"
        case "CASE" | "CASE OF":
            words = ["CASE", args.pop(0)] if op == "CASE OF" else ["CASE"]
            words += [f"WHEN {a} THEN {b}" for a, b in zip(args[::2], args[1::2], strict=False)]
            text = " ".join([*words, "END" if args[-1] == "NULL" else f"ELSE {args[-1]} END"])
        case _ if op in PRECEDENCE:
            text = f" {op} ".join(args)
        case _:
            text = f"{'' if op == 'TUPLE' else op}({', '.join(args)})"
    return f"({text})" if 0 <= level < lowest else text
