"""Turns a model's logits into probabilities at the natural fraud rate, in the same order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

KNEE = 20.0
"""Log-odds beyond this, either way, grow only as their logarithm. A float64 probability is
exactly 1 from 37 on, which would tie the most suspect rows."""


@dataclass(frozen=True)
class Calibration:
    """probability = sigmoid(slope * logit + intercept) up to `KNEE`."""

    slope: float
    intercept: float

    def probabilities(self, logits: NDArray[np.float64]) -> NDArray[np.float64]:
        log_odds = self.slope * logits + self.intercept
        within = np.clip(log_odds, -KNEE, KNEE)
        beyond = log_odds - within
        bent: NDArray[np.float64] = within + np.sign(beyond) * np.log1p(np.abs(beyond))
        return np.exp(-np.logaddexp(0, -bent))


def calibrate(logits: NDArray[np.float64], labels: NDArray[np.bool_]) -> Calibration:
    """Platt's method. Its softened labels keep the slope finite when the classes do not overlap.

    The slope is not positive if the logits do not rank frauds above genuine rows.
    """
    frauds, genuine = labels.sum(), (~labels).sum()
    if logits.min() == logits.max():
        return Calibration(0.0, float(np.log(frauds / genuine)))
    targets = np.where(labels, (frauds + 1) / (frauds + 2), 1 / (genuine + 2))
    centre, spread = logits.mean(), logits.std()
    regression = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(
        np.tile((logits - centre) / spread, 2)[:, None],
        np.repeat([True, False], len(logits)),
        sample_weight=np.concatenate([targets, 1 - targets]),
    )
    slope = float(regression.coef_[0, 0] / spread)
    intercept = regression.intercept_[0] - slope * centre
    # The solver's last bits vary with the number of BLAS threads; the model's version must not.
    return Calibration(float(np.float32(slope)), float(np.float32(intercept)))
