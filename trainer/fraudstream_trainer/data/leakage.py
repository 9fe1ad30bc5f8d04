"""Finds a column that tells the label on its own, and so was most likely filled in afterwards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import is_missing

LEAST_ROWS_A_VALUE = 5
MISTAKES = 0.02
"""As a share of the rarer class: how many rows a giveaway may get wrong."""
LEAST_FOR_A_CUT = 100
"""Rows of each class. With fewer, an honest measure can part them by chance."""


def leaks_target(values: NDArray[Any], labels: NDArray[np.bool_]) -> bool:
    """Whether its values (a gap is one, and so are all rare ones together) or one cut tell it."""
    rarer = min(labels.sum(), (~labels).sum())
    if values.dtype == object:
        codes = {text: code for code, text in enumerate(set(values))}
        groups = np.fromiter(map(codes.__getitem__, values), np.intp, len(values))
    else:
        groups = np.unique(values, return_inverse=True)[1]
        if rarer >= LEAST_FOR_A_CUT and not is_missing(values).any():
            frauds, genuine = values[labels], values[~labels]
            if frauds.min() > genuine.max() or frauds.max() < genuine.min():
                return True
    groups = np.where(np.bincount(groups)[groups] >= LEAST_ROWS_A_VALUE, groups + 1, 0)
    fraud_counts = np.bincount(groups, labels)
    mistakes = np.minimum(fraud_counts, np.bincount(groups) - fraud_counts).sum()
    return bool(mistakes <= MISTAKES * rarer)
