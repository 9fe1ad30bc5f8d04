"""Summarises inputs and scores for the card, as the baseline that live traffic is held against."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.model.card import Distribution, Reference
from fraudstream.monitoring.drift import DOMINANT_SHARE
from fraudstream_trainer.data.dataset import Dataset

QUANTILES = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)


def describe(training: Dataset, validation_scores: NDArray[np.float64]) -> Reference:
    columns = zip(training.columns, training.inputs.T, strict=True)
    return Reference(
        inputs={name: _distribution(values) for name, values in columns},
        score=_distribution(validation_scores),
    )


def _distribution(values: NDArray[np.floating[Any]]) -> Distribution:
    edges = np.unique(np.quantile(values, QUANTILES, method="lower"))
    middle = np.quantile(values, 0.5, method="lower")
    if (values == middle).mean() > DOMINANT_SHARE:
        # An edge just below it keeps lower values out of its bin. A denormal number could be
        # read as 0, so the step is never that small.
        step = max(np.spacing(np.abs(middle)), np.finfo(values.dtype).tiny)
        edges = np.union1d(edges, [middle - step])
    counts = np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1)
    return Distribution(
        median=float(np.median(values)),
        edges=tuple(edges.tolist()),
        shares=tuple(np.round(counts / len(values), 6).tolist()),
    )
