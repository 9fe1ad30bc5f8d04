"""Trains a model under its source's protocol, or as `train` does, and measures it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.reproduce.protocols import Protocol, genuine_training, swept_alpha
from fraudstream.model.scoring import OnnxModel
from fraudstream_trainer import models
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split
from fraudstream_trainer.evaluation.metrics import Sweep, f_score
from fraudstream_trainer.training import train_model

Figures = dict[str, float]


def figures(
    labels: NDArray[np.bool_],
    scores: NDArray[np.float64],
    cut: float,
    fraud_rate: float | None = None,
) -> Figures:
    """With a `fraud_rate`, genuine rows are weighted so that frauds make up that share."""
    sweep = Sweep.of(labels, scores)
    frauds = float(labels.sum())
    genuine = len(labels) - frauds if fraud_rate is None else frauds * (1 / fraud_rate - 1)
    sweep = replace(sweep, false_alerts=sweep.false_positive_rate * genuine)
    caught, false_alerts = (
        float(counts[sweep.scores >= cut].max(initial=0))
        for counts in (sweep.caught, sweep.false_alerts)
    )
    return {
        "accuracy": (caught + genuine - false_alerts) / (frauds + genuine),
        "precision": caught / (caught + false_alerts) if caught else 0.0,
        "recall": caught / frauds,
        "F1": f_score(1, caught, false_alerts, frauds),
        "F2": f_score(2, caught, false_alerts, frauds),
        "ROC-AUC": sweep.roc_auc(),
        "AP": sweep.average_precision(),
    }


def under_protocol(
    name: str, protocol: Protocol, dataset: Dataset, seed: int
) -> tuple[Figures, Figures]:
    """The source's figures, and those of the same weights and cut at the natural fraud rate."""
    trial = protocol(dataset, seed)
    context = models.TrainingContext(
        trial.training, trial.validation, seed, lambda fraction, detail: None
    )
    logits = models.fit(name, context).native_logits
    own: Figures = {}
    cut, others = 0.0, {"final test": trial.final_test}  # a logit of 0 is a probability of 0.5
    if protocol is genuine_training:
        own["alpha"], cut = swept_alpha(trial)
        others = {"validation": trial.validation}
    for title, block in others.items():
        if block is not None:
            found = figures(block.labels, logits(block.inputs), cut)
            own |= {f"{figure}, {title}": value for figure, value in found.items()}

    unseen = [block for block in (trial.test, trial.spare) if block is not None]
    labels = np.concatenate([block.labels for block in unseen])
    scores = np.concatenate([logits(block.inputs) for block in unseen])
    own |= figures(trial.test.labels, scores[: len(trial.test)], cut)
    return own, figures(labels, scores, cut, dataset.frauds / len(dataset))


def as_trained(name: str, split: Split) -> Figures:
    """The test figures of the file that `train` writes."""
    assert split.test is not None
    model = OnnxModel(train_model(split, name, seed=0).content, name)
    test = split.test.with_time_as_input() if name in models.USES_TIME_INPUT else split.test
    return figures(test.labels, model.score(test.inputs), model.card.threshold)
