"""The default model's boosted trees. They learn from a sample that favours the hard rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats, Indexes
from fraudstream.features.inputs import Inputs
from fraudstream_trainer.learning.boosting import BoostedTrees, boost
from fraudstream_trainer.models import Progress

KEPT_GENUINE, PILOT_GENUINE, PILOT_TREES = 60_000, 10_000, 50
SETTINGS = {
    "learning_rate": 0.05,
    "min_data_in_leaf": 10,
    "lambda_l2": 3.0,
    "max_delta_step": 2.0,
    "feature_fraction": 0.3,
}
FEW_INPUTS = 10
"""With fewer, each tree sees a larger share of them, so that it can still combine some."""


@dataclass(frozen=True)
class TreeSample:
    """The weights restore the natural fraud rate."""

    inputs: Inputs
    labels: NDArray[np.bool_]
    weights: Floats | None
    seed: int

    @classmethod
    def of(cls, inputs: Inputs, labels: NDArray[np.bool_], seed: int) -> Self:
        """All frauds, and genuine rows: half drawn evenly, and half by the score of a few trees."""
        genuine = int((~labels).sum())
        if genuine <= KEPT_GENUINE:
            return cls(inputs, labels, None, seed)
        random, share = np.random.default_rng(seed), PILOT_GENUINE / genuine
        some = labels | (random.random(len(labels)) < share)
        pilot = cls(inputs[some], labels[some], None, seed)
        logits = pilot.boost(PILOT_TREES, {"learning_rate": 0.2}).logits(inputs) + np.log(share)
        doubt = np.exp(-np.logaddexp(0, -logits) / 2)
        chances = KEPT_GENUINE / 2 * (doubt / doubt[~labels].sum() + 1 / genuine)
        chances = np.where(labels, 1, np.minimum(chances, 1))
        kept = random.random(len(labels)) < chances
        return cls(inputs[kept], labels[kept], 1 / chances[kept], seed)

    @property
    def leaves(self) -> int:
        """More frauds can support larger trees."""
        return int(np.clip(np.sqrt(self.labels.sum() / 8), 4, 31))

    def only(self, columns: Indexes) -> Self:
        return replace(self, inputs=self.inputs[:, columns])

    def boost(
        self,
        trees: int,
        settings: dict[str, float],
        progress: Progress = lambda fraction, detail: None,
    ) -> BoostedTrees:
        share = min(1.0, SETTINGS["feature_fraction"] * max(1, FEW_INPUTS / self.inputs.shape[1]))
        own = {"num_leaves": self.leaves, "feature_fraction": share, "seed": self.seed}
        settings = SETTINGS | own | settings
        return boost(self.inputs, self.labels, trees, settings, progress, self.weights)
