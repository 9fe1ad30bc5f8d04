"""Explains which columns raised a transaction's score. It works with any model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream.batch.schema import Column
from fraudstream.features.inputs import Inputs
from fraudstream.messages.alert import MISSING, Reason, Value
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.display import shown_number, shown_text

REASONS = 3
LEAST_CONTRIBUTION = 0.01
"""A smaller change of the log-odds counts as none."""
TRIED_FIRST = 16
"""Of a model that ranks its columns by importance, so many are tried before the others."""
STRONG_CONTRIBUTION = 1.0
"""The others are tried only if none of the first contributes this much."""
VALUES_AT_ONCE = 1 << 18
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Explainer:
    """Sets one column at a time to its typical value, and sees how far the log-odds fall."""

    def __init__(self, model: OnnxModel) -> None:
        schema = model.card.input_schema
        self._model, self._names = model, schema.names
        widths = [len(column.inputs) for column in schema.columns]
        self._inputs_of = np.eye(len(widths), dtype=np.bool_).repeat(widths, axis=1)
        """Which inputs belong to each column, as `[column, input]`."""
        importances = model.card.training.importances
        self._by_importance = np.argsort(
            [-importances.get(name, 0) for name in schema.names], kind="stable"
        )
        self._tried_first = TRIED_FIRST if importances else len(widths)
        self._typical = [
            _typical_value(column, model.typical[span])
            for column, span in zip(schema.columns, schema.spans, strict=True)
        ]

    def reasons(self, inputs: Inputs, values: Sequence[Mapping[str, Value]]) -> list[list[Reason]]:
        """Each row's reasons, strongest first. `values` are from `Pipeline.evidence`."""
        if not len(inputs):
            return []
        step = max(1, VALUES_AT_ONCE // self._inputs_of.size)
        parts = (inputs[start : start + step] for start in range(0, len(inputs), step))
        contributions = np.concatenate([self._contributions(part) for part in parts])
        strongest = np.argsort(-contributions, kind="stable")[:, :REASONS]
        sizes = np.take_along_axis(contributions, strongest, axis=1)
        names, typical = self._names, self._typical
        return [
            [
                Reason(
                    input=names[i], value=_short(row[names[i]]), typical=typical[i], contribution=c
                )
                for i, c in zip(places, own_sizes, strict=True)
                if c >= LEAST_CONTRIBUTION
            ]
            for row, places, own_sizes in zip(
                values, strongest.tolist(), sizes.tolist(), strict=True
            )
        ]

    def _contributions(self, inputs: Inputs) -> Floats:
        """As `[row, column]`.

        A tree or a vote of neighbours may give the same score without any single column, because
        several columns say the same. Each then counts for what it adds to a typical transaction.
        """
        typical = np.broadcast_to(self._model.typical, inputs.shape)
        differs = (inputs != typical).astype(np.float32) @ self._inputs_of.T > 0
        first = np.empty_like(differs)
        ranks = differs[:, self._by_importance].cumsum(axis=1)
        first[:, self._by_importance] = ranks <= self._tried_first
        falls = -self._changes(inputs, typical, differs & first)
        is_weak = falls.max(axis=1, keepdims=True) < STRONG_CONTRIBUTION
        falls -= self._changes(inputs, typical, differs & ~first & is_weak)
        unexplained = falls.max(axis=1, keepdims=True) < LEAST_CONTRIBUTION
        neutral = differs & unexplained & (falls > -LEAST_CONTRIBUTION)
        return np.where(neutral, self._changes(typical, inputs, neutral), falls)

    def _changes(self, base: Inputs, other: Inputs, wanted: NDArray[np.bool_]) -> Floats:
        """How the log-odds of a row of `base` change when one column is taken from `other`.

        Only the `wanted` pairs of a row and a column are scored. The others give 0.
        """
        rows, columns = np.nonzero(wanted)
        changes = np.zeros(wanted.shape)
        if not len(rows):
            return changes
        variants = np.concatenate([base, base[rows]])
        np.copyto(variants[len(base) :], other[rows], where=self._inputs_of[columns])
        scores = np.clip(self._model.score(variants), 1e-300, 1 - 1e-16)
        log_odds = np.log(scores) - np.log1p(-scores)
        changes[rows, columns] = np.round(log_odds[len(base) :] - log_odds[rows], 3)
        changes[np.isnan(changes)] = 0
        return changes


def _typical_value(column: Column, inputs: Inputs) -> Value:
    """The value that a column's typical inputs stand for, as people may see it."""
    if column.missing_share > 0.5 or (column.marks_missing and inputs[-1] == 1):
        return MISSING
    if column.kind == "category":
        known = inputs[: len(column.categories)]
        return shown_text(column.categories[int(known.argmax())]) if known.any() else None
    if column.kind == "time":
        parts = zip(column.parts, map(int, inputs), strict=False)
        words = {part: f"{n:02}:00 UTC" if part == "hour" else WEEKDAYS[n % 7] for part, n in parts}
        return " ".join(words[part] for part in ("weekday", "hour") if part in words) or None
    if column.kind == "boolean":
        return bool(inputs[0])
    return _short(shown_number(float(inputs[0])))


def _short(value: Value) -> Value:
    """Round a number to the float32 that the model saw, written with the fewest digits."""
    return float(str(np.float32(value))) if isinstance(value, float) else value
