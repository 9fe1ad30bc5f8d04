"""Explains why a transaction has a high score. It works with any model."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fraudstream.messages.alert import Reason, Value
from fraudstream.model.scoring import OnnxModel

REASONS = 3
VALUES_AT_ONCE = 1 << 18


def explain(
    model: OnnxModel, inputs: NDArray[np.float32], values: Sequence[Mapping[str, Value]]
) -> list[list[Reason]]:
    """For each row, the columns whose typical value would lower the log-odds most.

    `values` are from `Pipeline.evidence`. A tree or a vote of neighbours often gives the same score
    without any one column. Such a tie goes to the column that raises a typical row's score most.
    """
    if not len(inputs):
        return []
    names, widths = zip(*model.card.input_widths.items(), strict=True)
    is_own = np.arange(len(names) + 1)[:, None] == np.arange(len(names)).repeat(widths)
    step = max(1, VALUES_AT_ONCE // is_own.size)
    explained = []
    for start in range(0, len(inputs), step):
        rows = inputs[start : start + step, None, :]
        drops = -_changes(model, np.where(is_own, model.typical, rows))
        tied = (np.diff(np.sort(drops)[:, -REASONS - 1 :]) == 0).any(axis=1)
        gains = np.zeros_like(drops)
        if tied.any():
            gains[tied] = _changes(model, np.where(is_own, rows[tied], model.typical))
        strongest = np.lexsort((-gains, -drops))[:, :REASONS].tolist()
        for row, drop, places in zip(
            values[start : start + step], (drops + 0.0).tolist(), strongest, strict=True
        ):
            explained.append(
                [
                    Reason(input=names[i], value=_short(row[names[i]]), contribution=drop[i])
                    for i in places
                    if drop[i] >= 0
                ]
            )
    return explained


def _short(value: Value) -> Value:
    """Round a number to the float32 that the model saw, written with the fewest digits."""
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _changes(model: OnnxModel, variants: NDArray[np.float32]) -> NDArray[np.float64]:
    """How far the log-odds of each of a row's variants are above those of its last variant."""
    count, each, width = variants.shape
    scores = model.score(variants.reshape(-1, width)).reshape(count, each)
    scores = np.clip(scores, 1e-300, 1 - 1e-16)
    log_odds = np.log(scores) - np.log1p(-scores)
    changes: NDArray[np.float64] = np.round(log_odds[:, :-1] - log_odds[:, -1:], 3)
    return np.nan_to_num(changes)
