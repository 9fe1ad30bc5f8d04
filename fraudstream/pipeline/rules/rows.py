"""Gives the conditions of rules their fields, windows and lists."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Texts
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.validation import Validator
from fraudstream.expressions import ExpressionKind, WindowCall
from fraudstream.expressions.rows import for_expression
from fraudstream.expressions.tree import TreeNode
from fraudstream.features.plan import definition_of
from fraudstream.features.values import HASH, WindowRows, WindowValues
from fraudstream.pipeline.rules.lists import Hashes, ValueList, hash_ids
from fraudstream.pipeline.rules.results import Flags

LOOKS_FOR_ONE = ("previous", "seconds_since")
"""If these find their transaction, it does not matter that older history is missing."""


class RuleRows(WindowRows):
    """A window that is not yet full is null here."""

    def __init__(
        self,
        batch: Batch,
        validator: Validator,
        windows: WindowValues | None,
        values: dict[str, NDArray[Any]],
        kinds: Mapping[str, ExpressionKind],
        lists: Mapping[str, ValueList],
    ) -> None:
        """`values` has the score and every field that is read, already validated as `kinds`."""
        super().__init__(batch, validator, windows, values)
        self._values, self._kinds, self._lists = values, kinds, lists
        self._hashes: dict[str, Hashes] = {}

    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Any:
        name = str(path[0])
        if len(path) > 1:
            return self._field_in_list(name, str(path[1]))
        return for_expression(self._ids(name)) if kind == "id" else super().column(path, kind)

    def window(self, call: WindowCall, /) -> Any:
        values = super().window(call)
        return values if call.function == HASH else np.where(self.partial(call), np.nan, values)

    def partial(self, call: WindowCall) -> Flags:
        """The rows for which the call's true value is not known, because history is missing."""
        assert self._windows is not None
        partial = self._windows.partial[definition_of(call)]
        return (
            partial & np.isnan(super().window(call)) if call.function in LOOKS_FOR_ONE else partial
        )

    def in_list(self, name: str, ids: pa.Array, /) -> Any:
        return self._lists[name].holds(hash_ids(ids.to_pylist()))

    def _field_in_list(self, field: str, name: str) -> Floats:
        if field not in self._hashes:
            self._hashes[field] = hash_ids(self._ids(field).tolist())
        hashes = self._hashes[field]
        return np.where(hashes == hash(""), np.nan, self._lists[name].holds(hashes))

    def _ids(self, field: str) -> Texts:
        values = self._values[field]
        if self._kinds[field] == "id" and values.dtype == object:
            return values
        return self._validator.convert(values, "entity", optional=True)[0]


def with_list_columns(node: TreeNode) -> TreeNode:
    """Turn each `in_list` of a plain field into a column whose path is the field and the list.

    That saves copying the field into an Arrow array, which costs more than the search.
    """
    if node.op == "in_list" and node.args[0].op == "COLUMN":
        return TreeNode("COLUMN", (), "boolean", (*node.args[0].value, node.args[1].value))
    return replace(node, args=tuple(map(with_list_columns, node.args)))
