"""Chooses between models by their log loss, which varies less than average precision does."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream_trainer.learning.calibration import calibrate

Name = TypeVar("Name")


def log_losses(logits: Floats, labels: NDArray[np.bool_]) -> Floats:
    """Each row's, after calibration. A model that ranks the wrong way round counts as constant."""
    line = calibrate(logits, labels)
    if line.slope <= 0:
        logits = np.zeros(len(labels))
        line = calibrate(logits, labels)
    log_odds = line.slope * logits + line.intercept
    losses: Floats = np.logaddexp(0, np.where(labels, -log_odds, log_odds))
    return losses


def first_as_good(logits: Mapping[Name, Floats], labels: NDArray[np.bool_], errors: float) -> Name:
    """The first model whose loss is within so many standard errors of the best model's."""
    losses = {name: log_losses(each, labels) for name, each in logits.items()}
    best = min(losses.values(), key=lambda each: float(each.sum()))
    return next(
        name
        for name, each in losses.items()
        if (each - best).sum() <= errors * (each - best).std() * np.sqrt(len(best))
    )
