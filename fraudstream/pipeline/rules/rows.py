"""Gives the conditions of rules their fields, windows and lists."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.validation import Validator
from fraudstream.expressions import ExpressionKind, WindowCall
from fraudstream.expressions.rows import for_expression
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
        self._texts: dict[int, NDArray[Any]] = {}
        self._hashes: dict[int, Hashes] = {}
        self._arrays: list[pa.Array] = []
        """Keeps alive the arrays whose identities are the keys above."""

    def column(self, path: ColumnPath, kind: ExpressionKind, /) -> Any:
        name = str(path[0])
        if kind != "id" or self._kinds[name] != "id" or self._values[name].dtype != object:
            return super().column(path, kind)
        self._arrays.append(array := for_expression(self._values[name]))
        self._texts[id(array)] = self._values[name]
        return array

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
        if (key := id(ids)) not in self._hashes:
            self._arrays.append(ids)
            texts = self._texts[key].tolist() if key in self._texts else ids.to_pylist()
            self._hashes[key] = hash_ids(texts)
        return self._lists[name].holds(self._hashes[key])
