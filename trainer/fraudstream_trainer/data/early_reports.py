"""Finds the labels that are known only because a fraud is reported sooner than it is ruled out."""

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import UNKNOWN_LABEL

REPORTED_EARLY = "which were reported early, in a period whose other labels are not yet due"


def early_reports(labels: NDArray[np.int8], times: NDArray[np.float64] | None) -> NDArray[np.bool_]:
    """The labelled rows of a last period in which most rows have no label and most labels are 1.

    A fresh export ends like that. Without the genuine rows around them, these frauds would make
    every alert of that period look right.

    >>> early_reports(np.array([0, 1, 0, -1, 1, -1, -1]), np.arange(7.0)).nonzero()[0].tolist()
    [4]
    """
    unknown = labels == UNKNOWN_LABEL
    if times is None or not unknown.any():
        return np.zeros(len(labels), np.bool_)
    period = times >= times[unknown].min()
    labelled: NDArray[np.bool_] = period & ~unknown
    is_biased = labelled.sum() < unknown.sum() and 2 * labels[labelled].sum() > labelled.sum()
    return labelled if is_biased else np.zeros_like(labelled)
