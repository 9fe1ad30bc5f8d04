"""Splits a dataset into a training block, a validation block and a test block."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.spec import spelt
from fraudstream.model.fingerprints import fingerprints
from fraudstream_trainer.data.dataset import Dataset

VALIDATION_FRACTION = 0.25
"""The validation block gets this share of the rows that are not held out for the test."""

MIN_ROWS_PER_CLASS = {"training": 10, "validation": 5, "test": 1}

Positions = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    """A model is fitted on `training` and tuned on `validation`. `test` is only measured."""

    method: str
    training: Dataset
    validation: Dataset
    test: Dataset | None
    gap: Dataset | None = None
    """The rows between training and validation. Their labels were not yet known when validation
    begins, but they were when the test begins, so only a refit may learn from them."""
    test_gap: Dataset | None = None
    """The rows between validation and test. Nothing learns from them or is measured on them."""
    notes: tuple[str, ...] = ()
    """What the label delay and the windows did to the split, for the user and the model card."""

    @property
    def blocks(self) -> dict[str, Dataset]:
        held_out = {} if self.test is None else {"test": self.test}
        return {"training": self.training, "validation": self.validation, **held_out}


def split_dataset(
    dataset: Dataset, test_fraction: float, seed: int, method: str | None = None
) -> Split:
    """Split by `time` (the default if there is one) or `stratified`. Duplicates stay together.

    A time split leaves a gap for the label delay before the test block and, if the rows allow it,
    before the validation block. The schema is learnt from the training block, and derived features
    are chosen on the validation block. Raises `FraudstreamError` if a block has too few rows of
    either class, or a column gives the label away.
    """
    if not 0 <= test_fraction < 1:
        raise UsageError(f"--test-fraction is {test_fraction}: give 0 or more, and less than 1")
    learnt = 1 - test_fraction
    cuts = np.array([learnt * (1 - VALIDATION_FRACTION), learnt])
    if method == "time" and dataset.times is None:
        raise UsageError(
            f"{dataset.name} has no time column to split by: "
            "name it with --time, or use --split stratified"
        )
    gaps: list[Positions] = []
    notes: tuple[str, ...] = ()
    if method == "stratified" or dataset.times is None:
        method, blocks = "stratified", _stratified(dataset, cuts, seed)
    elif dataset.spec is not None:
        method = "time"
        blocks, gaps, notes = _with_gaps(dataset, _by_time(dataset.times, cuts))
    else:
        method, blocks = "time", _by_time(dataset.times, cuts)
    if dataset.spec is not None:
        dataset, blocks, note = _with_full_windows(dataset, blocks)
        notes += note

    def split_blocks(whole: Dataset) -> Split:
        training, validation, test = map(whole.take, blocks)
        gap, test_gap = [whole.take(rows) if len(rows) else None for rows in gaps] or (None, None)
        held_out = test if test_fraction else None
        return Split(method, training, validation, held_out, gap, test_gap, notes)

    _require_both_classes(split_blocks(replace(dataset, inputs=dataset.inputs[:, :0])), dataset)
    dataset = dataset.with_schema_from(blocks[0])
    dataset.refuse_target_leakage(blocks[0])
    return split_blocks(dataset.with_derived_features(blocks[0], blocks[1], seed))


def _rows_before(cuts: NDArray[np.float64], count: int) -> Positions:
    return np.floor(np.round(cuts * count, 6)).astype(np.intp)


def _by_time(times: NDArray[np.float64], cuts: NDArray[np.float64]) -> list[Positions]:
    """Rows that share the time of a cut all go to its later side, and so do their copies."""
    order = np.argsort(times, kind="stable")
    ordered = np.append(times[order], np.inf)
    return np.split(order, np.searchsorted(ordered, ordered[_rows_before(cuts, len(times))]))


def _with_gaps(
    dataset: Dataset, blocks: list[Positions]
) -> tuple[list[Positions], list[Positions], tuple[str, ...]]:
    """Leave out the rows whose labels were not yet known when the next block begins.

    Gives the three blocks, the two gaps between them, and notes for the user.

    The gap before the test block is always left. The one before the validation block is given up
    if it would cost most of the training rows, or leave too few of a class.
    """
    assert dataset.times is not None and dataset.spec is not None
    times, delay = dataset.times, dataset.spec.label_delay

    def known_before(block: Positions, rows: Positions) -> Positions:
        begins = float(times[block].min(initial=np.inf))
        return rows[times[rows] + delay <= begins]

    earlier, test = np.concatenate(blocks[:2]), blocks[2]
    known = known_before(test, earlier)
    test_gap = earlier[len(known) :]
    cut = np.array([1 - VALIDATION_FRACTION])
    training, validation = (known[part] for part in _by_time(times[known], cut))
    notes = []
    if len(test_gap):
        notes.append(
            f"Left out the {len(test_gap):,} rows of the last {spelt(delay)} before "
            "the test block, because their labels were not yet known when it begins."
        )
    kept = known_before(validation, training)
    frauds = int(dataset.labels[kept].sum())
    has_both_classes = min(frauds, len(kept) - frauds) >= MIN_ROWS_PER_CLASS["training"]
    if has_both_classes and 2 * len(kept) >= len(training):
        return [kept, validation, test], [training[len(kept) :], test_gap], tuple(notes)
    notes.append(
        f"There are too few rows to leave a gap of {spelt(delay)} for the label delay before the "
        "validation block, so the validation figures may be too good."
    )
    return [training, validation, test], [training[:0], test_gap], tuple(notes)


def _with_full_windows(
    dataset: Dataset, blocks: list[Positions]
) -> tuple[Dataset, list[Positions], tuple[str, ...]]:
    """Leave the rows whose windows are not yet full out of the validation and test blocks.

    They stay in the training block, so that the model also knows a scorer's first days. If most
    rows would be lost, all stay, and the model records how little history they had.
    """
    assert dataset.times is not None and dataset.spec is not None
    times, start, warm_up = dataset.times, dataset.history_start, dataset.spec.warm_up
    training, *measured = blocks
    full = [rows[times[rows] >= start + warm_up] for rows in measured]
    if not (count := sum(map(len, measured)) - sum(map(len, full))):
        return dataset, blocks, ()

    def is_enough(name: str, kept: Positions, rows: Positions) -> bool:
        frauds = int(dataset.labels[kept].sum())
        has_both_classes = min(frauds, len(kept) - frauds) >= MIN_ROWS_PER_CLASS[name]
        return not len(rows) or (has_both_classes and 2 * len(kept) >= len(rows))

    if all(map(is_enough, ("validation", "test"), full, measured)):
        note = (
            f"Left {count:,} rows of the first {spelt(warm_up)} out of the quality figures, "
            "because their windows were not yet full."
        )
        return dataset, [training, *full], (note,)
    note = (
        f"The windows need {spelt(warm_up)} of history, and the table is too short for that. So "
        f"the quality figures include {count:,} rows whose windows were not yet full."
    )
    had = max(0, math.floor(times[np.concatenate(measured)].min() - start) - 1)
    spec = dataset.spec.model_copy(update={"warm_up": float(had)})
    return replace(dataset, spec=spec), blocks, (note,)


def _stratified(dataset: Dataset, cuts: NDArray[np.float64], seed: int) -> list[Positions]:
    """Assign groups of equal rows at random, so that each block has the same fraud rate."""
    marks = fingerprints(dataset.own_inputs, dataset.times if dataset.spec else None)
    distinct, group_of_row = np.unique(marks, return_inverse=True)
    has_fraud = np.zeros(len(distinct), np.bool_)
    has_fraud[group_of_row[dataset.labels]] = True
    block_of_group = np.zeros(len(distinct), np.intp)
    random = np.random.default_rng(seed)
    for stratum in (has_fraud, ~has_fraud):
        groups = random.permutation(np.flatnonzero(stratum))
        for block, dealt in enumerate(np.split(groups, _rows_before(cuts, len(groups)))):
            block_of_group[dealt] = block
    return [np.flatnonzero(block_of_group[group_of_row] == block) for block in range(3)]


def _require_both_classes(split: Split, dataset: Dataset) -> None:
    counts = {
        name: (block.frauds, len(block) - block.frauds) for name, block in split.blocks.items()
    }
    short = [name for name in counts if min(counts[name]) < MIN_ROWS_PER_CLASS[name]]
    if not short:
        return
    found = ", ".join(
        f"{name} {frauds:,} frauds and {genuine:,} genuine"
        for name, (frauds, genuine) in counts.items()
    )
    fixes = ["use more labelled rows"]
    if dataset.spec and (left_out := len(dataset) - sum(map(len, split.blocks.values()))):
        delay = spelt(dataset.spec.label_delay)
        found += f" ({left_out:,} rows fall in the gap for the label delay of {delay})"
        fixes.append("give a shorter --label-delay if labels are known sooner")
    if min(dataset.frauds, len(dataset) - dataset.frauds) == 0:
        fixes.append("check --label")
    else:
        if split.method == "time":
            fixes.insert(0, "split at random with --split stratified")
        if split.test is not None:
            fixes.append("hold out no test block with --test-fraction 0")
    raise FraudstreamError(
        f"the {split.method} split of {dataset.name} leaves {found}, but {short[0]} needs at "
        f"least {MIN_ROWS_PER_CLASS[short[0]]} of each: {', or '.join(fixes)}"
    )
