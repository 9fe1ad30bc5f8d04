"""The derived features of a training table: their values, and how they become inputs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Indexes, Selection, Texts, is_missing, objects
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.expressions import Evaluator, Expression
from fraudstream.expressions.rows import to_column
from fraudstream.expressions.vectors import FLOAT_KINDS
from fraudstream.features.derived import (
    LARGEST_INPUT,
    DerivedInputs,
    ExpressionFeatures,
    parse_feature,
)
from fraudstream.features.inputs import Inputs
from fraudstream.features.spec import DerivedSpec, FieldKind, WindowSpec
from fraudstream.features.values import WindowRows, on_hashes
from fraudstream.tables import Table
from fraudstream_trainer.data.schema_inference import as_optional, common_categories
from fraudstream_trainer.features.defaults import default_features
from fraudstream_trainer.features.fields import field_columns, field_kinds, with_times_read
from fraudstream_trainer.features.user_file import FeatureFile

ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class FeatureTable:
    expressions: dict[str, Expression]
    kinds: dict[str, FieldKind]
    fields: tuple[Column, ...]
    values: dict[str, NDArray[Any]]
    """By feature, as `DerivedFeatures.values` gives them. Numbers are float32, to save memory."""
    texts: dict[str, Texts]
    """For each category, the texts that its values stand for."""
    repeats: NDArray[np.bool_]
    history: WindowSpec | None
    history_start: float

    def __getitem__(self, rows: Selection) -> Self:
        return replace(
            self,
            values={name: column[rows] for name, column in self.values.items()},
            texts={name: column[rows] for name, column in self.texts.items()},
            repeats=self.repeats[rows],
        )

    def spec(self, own: Schema, rows: Indexes) -> DerivedSpec:
        """Learn from these rows how each feature becomes inputs. `own` has the other inputs."""
        patterns: set[bytes] = set()
        columns = tuple(self._column(name, rows, patterns) for name in self.values)
        for name in set(Schema(columns).inputs).intersection(own.inputs):
            raise UsageError(f"a feature and a column both give an input '{name}': rename one")
        return DerivedSpec(
            expressions={name: each.text for name, each in self.expressions.items()},
            kinds=self.kinds,
            fields=tuple(field for field in self.fields if field.name not in own.names),
            columns=columns,
        )

    def write_inputs(self, spec: DerivedSpec, inputs: Inputs) -> None:
        to_inputs = DerivedInputs(Schema(spec.columns))
        for start in range(0, len(inputs), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            inputs[part] = to_inputs(np.array([each[part] for each in self.values.values()], "f8"))

    def _column(self, name: str, rows: Indexes, patterns: set[bytes]) -> Column:
        values, column = self.values[name][rows], Column(name)
        missing = is_missing(values)
        if name in self.texts:
            if not (categories := common_categories(self.texts[name][rows])):
                raise FraudstreamError(
                    f"the feature '{name}' is text with too many different values to learn from: "
                    "compare it with another value, or count its values with window_distinct"
                )
            column = Column(name, "category", categories=categories)
        if missing.all() or (name not in self.texts and not missing.any()):
            # It can still be null later, for example if a transaction lacks one of its entities.
            fill = 0.0 if missing.all() else float(np.quantile(values, 0.5, method="lower"))
            return replace(column, optional=True, fill=fill)
        return as_optional(column, values, missing, patterns)


def derive_features(
    table: Table, rows: Batch, own: FeatureFile | None, label_delay: float
) -> FeatureTable:
    """Compute the default features of the table's entities, and the user's own."""
    roles, clock = rows.roles, table.clock if table.clock.calendar else Clock()
    kinds = field_kinds(table, rows)
    span = 0.0 if rows.times is None else float(np.ptp(rows.times))
    expressions = {
        name: parse_feature(text, kinds, clock)
        for name, text in default_features(roles, span).items()
    }
    for name in expressions.keys() & kinds.keys():
        raise UsageError(f"history has a feature named '{name}' too: --drop that column")
    expressions |= own.parse(kinds, roles, clock) if own else {}
    read = {path[0] for each in expressions.values() for path, _ in each.columns}
    kinds = {name: kind for name, kind in kinds.items() if name in read}
    rows = with_times_read(rows, kinds, clock, table.name)
    features = ExpressionFeatures(expressions, clock, label_delay)
    empty = FeatureTable(
        expressions,
        kinds,
        tuple(field_columns(rows, kinds, clock)),
        values={},
        texts={},
        repeats=np.zeros(len(rows), np.bool_),
        history=None,
        history_start=-math.inf,
    )
    return _computed(empty, features, rows)


def _computed(table: FeatureTable, features: ExpressionFeatures, rows: Batch) -> FeatureTable:
    plan, store, added = features.plan, None, None
    if plan.definitions:
        from fraudstream.features.offline import add_labelled
        from fraudstream.features.store import FeatureStore

        store = FeatureStore(plan)
        added = add_labelled(store, rows)
        history = WindowSpec(
            entities=rows.roles.entities,
            longest=plan.longest,
            label_delay=plan.label_delay,
            warm_up=max(map(plan.history_for, plan.definitions)),
        )
        start = store.complete_from(plan=replace(plan, warm_up=0.0))
        table = replace(table, repeats=added.repeats, history=history, history_start=start)
    sources = {
        name: _text_source(each)
        for name, each in table.expressions.items()
        if each.kind not in FLOAT_KINDS
    }
    evaluator = Evaluator(sources.values())
    values = {n: np.empty(len(rows), "f8" if n in sources else "f4") for n in table.expressions}
    texts = {name: objects([""] * len(rows)) for name in sources}
    for first in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(first, first + ROWS_AT_ONCE)
        batch, windows = rows[part], store.read(added[part]) if store and added else None
        found = features.values(batch, windows).clip(-LARGEST_INPUT, LARGEST_INPUT)
        for column, computed in zip(values.values(), found, strict=True):
            column[part] = computed
        arrays = evaluator.evaluate(WindowRows(batch, Validator(plan.clock), windows))
        for column, array in zip(texts.values(), arrays, strict=True):
            column[part] = to_column(array, "text")
    return replace(table, values=values, texts=texts)


def _text_source(expression: Expression) -> Expression:
    """An expression that gives the same texts. `previous` itself gives only their hashes."""
    earlier = expression.windows[0].value if expression.root.op == "previous" else None
    return earlier or on_hashes(expression)
