"""Chooses the rows that a model learns from. Each choice keeps the rows' order."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.models import TrainingContext


def duplicates(dataset: Dataset) -> NDArray[np.bool_]:
    """Mark the rows that repeat the inputs, the time and the label of an earlier row."""
    times = [] if dataset.times is None else [dataset.times]
    rows = np.ascontiguousarray(np.column_stack([dataset.inputs, dataset.labels, *times]))
    _, first = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)
    return ~np.isin(np.arange(len(dataset)), first)


def without_duplicates(dataset: Dataset) -> Dataset:
    return dataset.take(np.flatnonzero(~duplicates(dataset)))


def balanced(dataset: Dataset, seed: int) -> Dataset:
    """All of the rarer class, and as many random rows of the other."""
    each = min(dataset.frauds, len(dataset) - dataset.frauds)
    return _draw(dataset, each, each, seed)


def balanced_context(context: TrainingContext) -> TrainingContext:
    """Validation is balanced too, so that the two losses of an epoch can be compared."""
    return replace(
        context,
        training=balanced(context.training, context.seed),
        validation=balanced(context.validation, context.seed),
    )


def at_most(rows: int, dataset: Dataset, seed: int) -> Dataset:
    """Draw a sample that has every row of the rarer class, up to half of the sample."""
    genuine = len(dataset) - dataset.frauds
    frauds = min(dataset.frauds, max(rows // 2, rows - genuine))
    return _draw(dataset, frauds, min(genuine, rows - frauds), seed)


def sample_notes(sample: Dataset, whole: Dataset) -> tuple[str, ...]:
    """Describe a sample for the model card, unless it has all the rows."""
    if len(sample) == len(whole):
        return ()
    return (
        f"learnt from a sample of {len(sample):,} of the {len(whole):,} training rows, "
        f"with {sample.frauds:,} of the {whole.frauds:,} frauds",
    )


def _draw(dataset: Dataset, frauds: int, genuine: int, seed: int) -> Dataset:
    random = np.random.default_rng(seed)
    drawn = [
        random.choice(np.flatnonzero(dataset.labels == label), count, replace=False)
        for label, count in ((True, frauds), (False, genuine))
    ]
    return dataset.take(np.sort(np.concatenate(drawn)))
