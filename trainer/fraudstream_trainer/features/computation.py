"""Computes features for the rows of a training table, with the code that scoring uses."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Indexes, Texts, objects
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.expressions import Evaluator, Expression
from fraudstream.expressions.rows import to_column
from fraudstream.expressions.vectors import FLOAT_KINDS
from fraudstream.features.derived import LARGEST_INPUT, ExpressionFeatures
from fraudstream.features.plan import WindowPlan
from fraudstream.features.values import WindowRows, on_hashes
from fraudstream_trainer.features.encodings import Encoding

ROWS_AT_ONCE = 8192


class FeatureComputer:
    """A row that is learnt from gets held-out values from `lookup`, also inside its windows.

    Every other row gets exactly what the finished model would compute for it.
    """

    def __init__(
        self,
        rows: Batch,
        learnt: Indexes,
        expressions: Collection[Expression],
        encodings: Mapping[str, Encoding],
        clock: Clock,
        label_delay: float,
    ) -> None:
        self._rows, self._encodings, self._validator = rows, encodings, Validator(clock)
        tables = {name: each.table for name, each in encodings.items()}
        self._plan = replace(WindowPlan.of(expressions, label_delay, clock), tables=tables)
        self._store, self._is_learnt = None, np.isin(np.arange(len(rows)), learnt)
        self._slots: dict[str, dict[bool, Floats]] = {}
        """For each computed slot, its values for learnt rows and for the others."""
        if self._plan.definitions:
            from fraudstream.features.offline import add_labelled  # numba is slow to import.
            from fraudstream.features.store import FeatureStore

            self._store = FeatureStore(self._plan)
            self._added = add_labelled(self._store, rows)
            for slot, expression in self._plan.computed.items():
                features = ExpressionFeatures([expression], self._plan)
                held_out = features.values(rows, None, _HeldOut(encodings, slice(None)))
                self._slots[slot] = {True: held_out[0], False: features.values(rows, None)[0]}

    def values(
        self, expressions: Mapping[str, Expression], rows: Indexes
    ) -> tuple[dict[str, NDArray[Any]], dict[str, Texts]]:
        """Each feature's values, and for each category the texts that its values stand for.

        Numbers are float32, to save memory.
        """
        definitions = WindowPlan.of(expressions.values()).definitions
        plan, store = replace(self._plan, definitions=definitions), self._store
        if store is not None:
            store.define(plan)
        features = ExpressionFeatures(expressions.values(), plan)
        sources = {n: _text_source(e) for n, e in expressions.items() if e.kind not in FLOAT_KINDS}
        evaluator = Evaluator(sources.values())
        values = {n: np.empty(len(rows), "f8" if n in sources else "f4") for n in expressions}
        texts = {name: objects([""] * len(rows)) for name in sources}
        for part in self._parts(rows):
            batch = self._rows[rows[part]]
            windows = None if store is None else store.read(self._added[rows[part]])
            found = features.values(batch, windows, _HeldOut(self._encodings, rows[part]))
            for column, computed in zip(values.values(), found, strict=True):
                column[part] = computed.clip(-LARGEST_INPUT, LARGEST_INPUT)
            arrays = evaluator.evaluate(WindowRows(batch, self._validator, windows))
            for column, array in zip(texts.values(), arrays, strict=True):
                column[part] = to_column(array, "text")
        return values, texts

    def _parts(self, rows: Indexes) -> Iterator[Indexes]:
        """Places in `rows`. The store holds the values that each part must see."""
        for is_learnt in (True, False):
            places = np.flatnonzero(self._is_learnt[rows] == is_learnt)
            for slot, values in self._slots.items():
                assert self._store is not None
                self._store.overwrite(self._added, slot, values[is_learnt])
            for first in range(0, len(places), ROWS_AT_ONCE):
                yield places[first : first + ROWS_AT_ONCE]


class _HeldOut:
    def __init__(self, encodings: Mapping[str, Encoding], rows: Indexes | slice) -> None:
        self._encodings, self._rows = encodings, rows

    def __call__(self, table: str, *parts: Any) -> Floats:
        return self._encodings[table].values[self._rows]


def _text_source(expression: Expression) -> Expression:
    """An expression that gives the same texts. `previous` itself gives only their hashes."""
    earlier = expression.windows[0].value if expression.root.op == "previous" else None
    return earlier or on_hashes(expression)
