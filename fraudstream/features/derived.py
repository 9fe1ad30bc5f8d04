"""A model's derived features: their values for a batch, and the inputs that those become."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Expression, ExpressionError, ExpressionKind, converter, parse
from fraudstream.features.inputs import Inputs
from fraudstream.features.lookups import Lookups
from fraudstream.features.plan import WindowPlan, released_features
from fraudstream.features.spec import HistorySpec
from fraudstream.features.values import ValueReader, WindowRows, WindowValues, hash_texts, on_hashes
from fraudstream.features.windows.events import as_numbers
from fraudstream.features.windows.released import thousandths
from fraudstream.model.card import ModelCard

LARGEST_INPUT = 1e30
"""Larger values are cut to this, so that a quotient never overflows the model's float32."""


class DerivedFeatures(Protocol):
    plan: WindowPlan

    def values(self, batch: Batch, windows: WindowValues | None) -> Floats:
        """As `[feature, row]`, with NaN for null. A category is the number of `category_codes`."""


class ExpressionFeatures:
    def __init__(self, expressions: Collection[Expression], plan: WindowPlan) -> None:
        self.plan, self._lookups = plan, Lookups(plan.tables)
        self._reader = ValueReader(map(on_hashes, expressions), plan.clock)
        self._validator = Validator(plan.clock)

    def values(
        self,
        batch: Batch,
        windows: WindowValues | None,
        lookups: Callable[..., Floats] | None = None,
    ) -> Floats:
        """Training gives its own `lookups`, so that no row is scored with its own label."""
        rows = WindowRows(batch, self._validator, windows, lookups=lookups or self._lookups)
        columns = self._reader.read(batch, rows)
        return np.array([as_numbers(each) if each.dtype == np.uint64 else each for each in columns])


class FixedHistoryFeatures:
    """The history features of a model of format 1."""

    def __init__(self, spec: HistorySpec, clock: Clock) -> None:
        self.plan = WindowPlan.of_released(spec, clock).with_pauses(spec.entities, spec.longest)
        self._features, self._has_amount = released_features(spec), spec.amount is not None

    def values(self, batch: Batch, windows: WindowValues | None) -> Floats:
        assert windows is not None
        found = windows.values[[windows.places[each] for each in self._features.definitions]]
        amounts = batch.amounts if self._has_amount else None
        matrix = self._features.matrix(found.T, None if amounts is None else thousandths(amounts))
        return matrix.T.astype(np.float64)


def features_of(card: ModelCard) -> DerivedFeatures | None:
    """Raises `FraudstreamError` if this version cannot compute one of the model's features."""
    clock, history = card.features.clock or Clock(), card.history
    if isinstance(history, HistorySpec):
        return FixedHistoryFeatures(history, clock)
    if (spec := card.derived) is None:
        return None

    def parsed(name: str, text: str) -> Expression:
        try:
            return parse_feature(text, spec.kinds, clock, bool(history), spec.tables)
        except ExpressionError as error:
            raise FraudstreamError(
                f"the feature {name!r} of model {card.name} cannot be computed ({error.problem}): "
                "upgrade fraudstream, or train the model again"
            ) from error

    expressions = [parsed(name, text) for name, text in spec.expressions.items()]
    plan = WindowPlan(clock=clock)
    if history is not None:
        plan = WindowPlan.of(expressions, history.label_delay, clock, history.warm_up)
        plan = replace(plan.keeping(parsed(text, text) for text in spec.stored), keep=history.keep)
        plan = plan.with_pauses(history.entities, history.longest)
    return ExpressionFeatures(expressions, replace(plan, tables=spec.tables))


def parse_feature(
    text: str,
    kinds: Mapping[str, ExpressionKind],
    clock: Clock,
    stateful: bool = True,
    tables: Collection[str] = (),
) -> Expression:
    """Check a feature that may read the fields in `kinds`, or raise `ExpressionError`."""
    convert = converter(Validator(clock))
    expression = parse(
        text, convert, columns=kinds, other_columns=False, stateful=stateful, tables=tables
    )
    if any(len(path) > 1 for path, _ in expression.columns):
        raise ExpressionError("A feature cannot read a nested field. Name it in a --mapping file.")
    on_hashes(expression)
    return expression


def category_codes(categories: tuple[str, ...]) -> Floats:
    """The numbers that stand for these texts among the values of derived features."""
    return as_numbers(hash_texts(categories))


class DerivedInputs:
    """Turns the values of derived features into inputs, as their schema says."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._codes = [
            category_codes(c.categories) if c.categories else None for c in schema.columns
        ]

    def __call__(self, values: Floats) -> Inputs:
        """As `[row, input]`."""
        schema = self.schema
        inputs = np.empty((len(schema.inputs), values.shape[1]), np.float32)
        numbers, missing = values.clip(-LARGEST_INPUT, LARGEST_INPUT), np.isnan(values)
        for at, (column, span) in enumerate(zip(schema.columns, schema.spans, strict=True)):
            if (codes := self._codes[at]) is not None:
                inputs[span.start : span.start + len(codes)] = values[at] == codes[:, None]
            elif column.kind == "number":
                inputs[span.start] = numbers[at]
                if column.optional:
                    np.copyto(inputs[span.start], column.fill, where=missing[at])
            if column.marks_missing:
                inputs[span.stop - 1] = missing[at]
        return inputs.T

    def named(self, values: Floats) -> list[dict[str, float | str | None]]:
        """The values of each row by name. A category that the model does not know is "other"."""
        columns = []
        for column, codes, own in zip(self.schema.columns, self._codes, values, strict=True):
            if column.kind == "category":
                names = {} if codes is None else dict(zip(codes, column.categories, strict=True))
                columns.append([None if np.isnan(x) else names.get(x, "other") for x in own])
            else:
                columns.append(own.clip(-LARGEST_INPUT, LARGEST_INPUT).round(3).tolist())
        return [
            dict(zip(self.schema.names, row, strict=True)) for row in zip(*columns, strict=True)
        ]
