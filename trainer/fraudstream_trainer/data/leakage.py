"""Detects target leakage: a column that alone predicts the label was likely filled in later."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import is_missing

MIN_ROWS_PER_VALUE = 5
MAX_ERROR_SHARE = 0.02
"""A column leaks if it gets at most this many rows wrong, as a share of the rarer class."""
MIN_ROWS_FOR_A_THRESHOLD = 100
"""With fewer rows of a class, a threshold can separate the classes by chance."""


def leaks_target(values: NDArray[Any], labels: NDArray[np.bool_]) -> bool:
    """Whether the column's values, or one threshold on them, predict the label.

    All missing values count as one value, and so do all rare values.
    """
    rarer = min(labels.sum(), (~labels).sum())
    if values.dtype == object:
        codes = {text: code for code, text in enumerate(set(values))}
        groups = np.fromiter(map(codes.__getitem__, values), np.intp, len(values))
    else:
        groups = np.unique(values, return_inverse=True)[1]
        if rarer >= MIN_ROWS_FOR_A_THRESHOLD and not is_missing(values).any():
            frauds, genuine = values[labels], values[~labels]
            if frauds.min() > genuine.max() or frauds.max() < genuine.min():
                return True
    groups = np.where(np.bincount(groups)[groups] >= MIN_ROWS_PER_VALUE, groups + 1, 0)
    fraud_counts = np.bincount(groups, labels)
    mistakes = np.minimum(fraud_counts, np.bincount(groups) - fraud_counts).sum()
    return bool(mistakes <= MAX_ERROR_SHARE * rarer)
