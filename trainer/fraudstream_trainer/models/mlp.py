"""Four linear layers on ten features, without duplicate rows; Adam 0.0005, batch 2,048, 10 epochs.

Weights are drawn with a standard deviation of 0.25. Left open by its source: the features are those
of `FeatureSelection`, and the widths are 125, 25, 5 and 1, a constant ratio of 5.
"""

from dataclasses import replace
from functools import partial

from fraudstream_trainer.data.samples import without_duplicates
from fraudstream_trainer.learning.feature_selection import FeatureSelection
from fraudstream_trainer.learning.nets import Schedule, Tensor, dense, fit_net, keras, scaled
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext) -> FittedModel:
    training = without_duplicates(context.training)
    selection = FeatureSelection.of(training)
    drawn = partial(keras.initializers.RandomNormal, stddev=0.25)

    def body(raw: Tensor) -> Tensor:
        hidden = scaled(keras.ops.take(raw, selection.positions, axis=1), selection.scaling)
        for width in (125, 25, 5):
            hidden = dense(width, drawn())(hidden)
        return hidden

    schedule = Schedule(batch=2048, epochs=10, learning_rate=5e-4)
    return fit_net(body, replace(context, training=training), schedule, drawn)
