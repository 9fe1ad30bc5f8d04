"""Evaluates expressions on a batch, with the values of their window functions.

The store keeps a text only as its hash. So the text that `previous` gives can be compared with
another, or be a feature, but no function can take it apart.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Selection
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.expressions import BatchRows, Evaluator, Expression, ExpressionError, WindowCall
from fraudstream.expressions.tree import TreeNode
from fraudstream.expressions.vectors import FLOAT_KINDS
from fraudstream.features.plan import definition_of
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Flags, Floats, Keys, as_numbers

HASH = "hash"
"""The function of a call that stands for the hash of a text in the row itself."""


@dataclass(frozen=True)
class WindowValues:
    """What the feature store read for the rows of a batch."""

    places: dict[Definition, int]
    """Where each definition is in `values`."""
    values: Floats
    """As `[definition, row]`, with NaN for null."""
    repeats: Flags
    lacking: Floats
    """How many more seconds of history each row would need to fill the model's windows."""
    partial: dict[Definition, Flags] = field(default_factory=dict)
    """For each single window that a rule uses, the rows for which it is not full."""

    @property
    def incomplete(self) -> Flags:
        """The rows whose windows reach back to before the history that the store has."""
        return self.lacking > 0

    def __getitem__(self, rows: Selection) -> "WindowValues":
        return WindowValues(
            self.places,
            self.values[:, rows],
            self.repeats[rows],
            self.lacking[rows],
            {definition: flags[rows] for definition, flags in self.partial.items()},
        )


class WindowRows(BatchRows):
    """A batch for an `Evaluator` whose expressions have been through `on_hashes`."""

    def __init__(
        self,
        batch: Batch,
        validator: Validator,
        windows: WindowValues | None,
        others: dict[str, NDArray[Any]] | None = None,
        lookups: Callable[..., Floats] | None = None,
    ) -> None:
        super().__init__(batch, validator, others)
        self._windows, self._clock, self._lookups = windows, validator.clock, lookups

    def lookup(self, table: str, /, *parts: Any) -> Any:
        assert self._lookups is not None
        return self._lookups(table, *parts)

    def window(self, call: WindowCall, /) -> Any:
        if call.function == HASH and call.value:
            return as_numbers(ValueReader([call.value], self._clock).read(self.batch, self)[0])
        assert self._windows is not None
        return self._windows.values[self._windows.places[definition_of(call)]]


class ValueReader:
    """Gives each expression's values: floats with NaN for null, or for a text its hash or 0."""

    def __init__(self, expressions: Iterable[Expression], clock: Clock) -> None:
        self._expressions, self._validator = tuple(expressions), Validator(clock)
        computed = [each for each in self._expressions if _text_field(each) is None]
        self._evaluator = Evaluator(computed)

    def read(self, batch: Batch, rows: BatchRows | None = None) -> list[NDArray[Any]]:
        rows = BatchRows(batch, self._validator) if rows is None else rows
        computed, columns = iter(self._evaluator.vectors(rows)), []
        for expression in self._expressions:
            name, kind = _text_field(expression), expression.kind
            if name is None:
                values = next(computed)
            elif name in batch.fields and (kind == "text" or name in batch.roles.entities):
                values = batch.field(name)  # The batch has validated it as this kind already.
                values = values if values.dtype == object else rows.column((name,), kind)
            else:
                values = rows.column(expression.root.value, kind)
            columns.append(values if kind in FLOAT_KINDS else hash_texts(values))
        return columns


def hash_texts(texts: Any) -> Keys:
    from fraudstream.features.windows.hashing import hashed  # numba is slow to import.

    return hashed(texts)


def on_hashes(expression: Expression) -> Expression:
    """The same expression, in which each text from `previous` is a number that stands for it.

    If that text is the whole expression, the result is that number. Raises `ExpressionError` where
    the text itself would be needed.
    """
    root = expression.root
    return Expression(_as_hash(root) if _is_earlier_text(root) else _compare_hashes(root))


def _text_field(expression: Expression) -> str | None:
    root = expression.root
    is_text_field = root.op == "COLUMN" and root.kind not in FLOAT_KINDS and len(root.value) == 1
    return str(root.value[0]) if is_text_field else None


def _is_earlier_text(node: TreeNode) -> bool:
    if node.kind in FLOAT_KINDS:
        return False
    return _is_earlier_text(node.args[0]) if node.op == "CONVERT" else node.op == "previous"


def _compare_hashes(node: TreeNode) -> TreeNode:
    if _is_earlier_text(node):
        raise ExpressionError(
            "The text that previous gives can be used only with =, !=, IN and IS NULL. "
            "Put other functions inside it, as in previous(lower(country), card).",
            node.position,
        )
    if node.op in ("=", "!=", "IN") and any(map(_is_earlier_text, node.args)):
        return replace(node, args=tuple(map(_as_hash, node.args)))
    if node.op == "IS" and _is_earlier_text(node.args[0]):
        return replace(node, args=(_as_hash(node.args[0]), node.args[1]))
    return replace(node, args=tuple(map(_compare_hashes, node.args)))


def _as_hash(node: TreeNode) -> TreeNode:
    if node.op == "LITERAL":
        return replace(node, kind="number", value=float(as_numbers(hash_texts([node.value]))[0]))
    if not _is_earlier_text(node):
        call = WindowCall(HASH, "number", (), Expression(_compare_hashes(node)))
        return TreeNode(HASH, (), "number", call)
    return _as_hash(node.args[0]) if node.op == "CONVERT" else replace(node, kind="number")
