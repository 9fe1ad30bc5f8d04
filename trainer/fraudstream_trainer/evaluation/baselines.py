"""Checks that a trained model beats chance, and beats ranking by the amount alone."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream.errors import FraudstreamError
from fraudstream.tables.header import listed
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.evaluation.metrics import Sweep

STANDARD_ERRORS = 2
RESAMPLES = 50
ENOUGH_FRAUDS = 30
"""With fewer, a block cannot show that a model is good or bad."""


def require_skill(training: Dataset, scored: Sequence[tuple[Dataset, Floats]]) -> str | None:
    """Raise `FraudstreamError` if the model is no better than chance, or worse than the amount.

    `scored` has the validation block and then the test block, if there is one. If the rows do not
    show clearly that the model is either good or bad, a sentence that says so is returned.
    """
    labels = np.concatenate([block.labels for block, _ in scored])
    scores = np.concatenate([each for _, each in scored])
    (validation, validation_scores), (last, last_scores) = scored[0], scored[-1]
    if not (_beats_chance(labels, scores) or _beats_chance(validation.labels, validation_scores)):
        if min(labels.sum(), (~labels).sum()) >= ENOUGH_FRAUDS:
            raise no_better_than_chance(training, labels, scores)
        return (
            "The held-out rows are too few to show that the model beats chance (ROC-AUC "
            f"{Sweep.of(labels, scores).roc_auc():.2f}): use more labelled rows."
        )
    is_telling = min(last.frauds, len(last) - last.frauds) >= ENOUGH_FRAUDS
    if is_telling and not _beats_chance(last.labels, last_scores):
        return (
            "The model beats chance on the validation rows, but not on the test rows (ROC-AUC "
            f"{Sweep.of(last.labels, last_scores).roc_auc():.2f}). The frauds probably changed "
            "with time: learn only from later rows with --train-from, or check the latest labels."
        )
    if training.amounts is None:
        return None
    amounts = np.nan_to_num(np.concatenate([np.asarray(block.amounts) for block, _ in scored]))
    own, of_amount = (Sweep.of(labels, each).average_precision() for each in (scores, amounts))
    if own > of_amount:
        return None
    figures = f"(average precision {own:.3f}, against {of_amount:.3f})"
    if of_amount - own > max(0.05, STANDARD_ERRORS * _error_of_gap(labels, scores, amounts)):
        raise FraudstreamError(
            f"the model is worse than ranking by the amount alone {figures}, so it was not saved. "
            f"{likely_cause(training)}"
        )
    return (
        f"The model does not beat ranking by the amount alone {figures}, so a rule on the amount "
        f"would do as well. {likely_cause(training)}."
    )


def no_better_than_chance(
    training: Dataset, labels: NDArray[np.bool_], scores: Floats
) -> FraudstreamError:
    return FraudstreamError(
        f"the model does not rank frauds above genuine rows better than chance (ROC-AUC "
        f"{Sweep.of(labels, scores).roc_auc():.2f} on held-out rows of {training.name}), so it "
        f"was not saved. {likely_cause(training)}"
    )


def likely_cause(training: Dataset) -> str:
    if training.frauds < ENOUGH_FRAUDS:
        return (
            f"The likely cause is too few frauds to learn from ({training.frauds}): use more rows"
        )
    fixes = [f"check that {training.roles.label} is the right --label"]
    if not training.roles.entities:
        fixes.append("name the card, customer or device with --entity")
    if training.unused:
        left_out = listed(list(training.unused))
        fixes.append(f"use --keep or --features on a column that was left out ({left_out})")
    fixes.append("add more informative columns")
    return f"The likely cause is that the columns say little about fraud: {', or '.join(fixes)}"


def _beats_chance(labels: NDArray[np.bool_], scores: Floats) -> bool:
    """By ROC-AUC, or by the frauds among the top scores, since a model may know only one kind."""
    sweep, frauds = Sweep.of(labels, scores), int(labels.sum())
    error = math.sqrt((len(labels) + 1) / (12 * frauds * (len(labels) - frauds)))
    caught = float(sweep.caught[sweep.caught + sweep.false_alerts <= frauds].max(initial=0))
    expected = frauds**2 / len(labels)
    ranks_well = sweep.roc_auc() > 0.5 + STANDARD_ERRORS * error
    return ranks_well or caught > expected + 3 * math.sqrt(expected) + 2


def _error_of_gap(labels: NDArray[np.bool_], first: Floats, second: Floats) -> float:
    """The standard error of the difference in average precision, by drawing the rows again."""
    random, gaps = np.random.default_rng(0), []
    classes = np.flatnonzero(labels), np.flatnonzero(~labels)
    for _ in range(RESAMPLES):
        rows = np.concatenate([random.choice(each, len(each)) for each in classes])
        a, b = (Sweep.of(labels[rows], each[rows]).average_precision() for each in (first, second))
        gaps.append(a - b)
    return float(np.std(gaps))
