"""A baseline: 400 small gradient-boosted trees on every input, at the natural fraud rate.

With so few frauds, LightGBM's defaults give leaves huge values. The L2 penalty and the cap on a
leaf's step prevent that.
"""

from fraudstream_trainer.learning.boosting import boost
from fraudstream_trainer.models import FittedModel, TrainingContext

TREES = 400
SETTINGS = {
    "learning_rate": 0.03,
    "num_leaves": 15,
    "min_data_in_leaf": 30,
    "lambda_l2": 10.0,
    "max_delta_step": 2.0,
    "feature_fraction": 0.5,
}


def fit(context: TrainingContext) -> FittedModel:
    training, settings = context.training, SETTINGS | {"seed": context.seed}
    return boost(training.inputs, training.labels, TREES, settings, context.progress).as_fitted()
