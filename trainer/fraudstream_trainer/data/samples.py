"""Chooses the rows that a model learns from. Each choice keeps the rows' order."""

from dataclasses import replace

import numpy as np

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.models import TrainingContext


def without_duplicates(labelled: Dataset) -> Dataset:
    """Keep the first of the rows that agree in time, label and every input."""
    times = [] if labelled.times is None else [labelled.times]
    rows = np.ascontiguousarray(np.column_stack([labelled.inputs, labelled.labels, *times]))
    _, first = np.unique(rows.view(f"V{rows.strides[0]}").ravel(), return_index=True)
    return labelled.take(np.sort(first))


def balanced(labelled: Dataset, seed: int) -> Dataset:
    """All of the rarer class, and as many random rows of the other."""
    each = min(labelled.frauds, len(labelled) - labelled.frauds)
    return _draw(labelled, each, each, seed)


def balanced_context(lesson: TrainingContext) -> TrainingContext:
    """Validation is balanced too, so that the two losses of an epoch can be compared."""
    return replace(
        lesson,
        training=balanced(lesson.training, lesson.seed),
        validation=balanced(lesson.validation, lesson.seed),
    )


def at_most(rows: int, labelled: Dataset, seed: int) -> Dataset:
    """A random sample in which the rarer class is whole, or fills half."""
    genuine = len(labelled) - labelled.frauds
    frauds = min(labelled.frauds, max(rows // 2, rows - genuine))
    return _draw(labelled, frauds, min(genuine, rows - frauds), seed)


def sample_notes(sample: Dataset, whole: Dataset) -> tuple[str, ...]:
    """What the card says of a sample: nothing, if it is the whole."""
    if len(sample) == len(whole):
        return ()
    return (
        f"learnt from a sample of {len(sample):,} of the {len(whole):,} training rows, "
        f"with {sample.frauds:,} of the {whole.frauds:,} frauds",
    )


def _draw(labelled: Dataset, frauds: int, genuine: int, seed: int) -> Dataset:
    random = np.random.default_rng(seed)
    drawn = [
        random.choice(np.flatnonzero(labelled.labels == label), count, replace=False)
        for label, count in ((True, frauds), (False, genuine))
    ]
    return labelled.take(np.sort(np.concatenate(drawn)))
