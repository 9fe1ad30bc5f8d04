"""Two 2D convolutions, each with batch normalisation and dropout, then dense 64; under-sampled.

The published input shape does not fit the data. Here the standardised inputs are an image one row
high, under 32 and then 64 filters of 1x2. Also open: dropout 0.2 and 0.5; Adam, batch 32, up to 20
epochs, keeping the one of least validation loss. The normalisation's momentum is 0.9, as a balanced
sample gives too few steps for Keras's 0.99.
"""

from dataclasses import replace

from fraudstream_trainer.data.samples import balanced_context, sample_notes
from fraudstream_trainer.learning.nets import Schedule, Tensor, dense, fit_net, keras, scaled
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext) -> FittedModel:
    sample = balanced_context(context)

    def body(raw: Tensor) -> Tensor:
        inputs = scaled(raw, Scaling.standard(sample.training.inputs))
        image = keras.layers.Reshape((1, raw.shape[1], 1))(inputs)
        for filters, dropout in ((32, 0.2), (64, 0.5)):
            kernel = (1, min(2, image.shape[2]))
            image = keras.layers.Conv2D(filters, kernel, activation="relu")(image)
            image = keras.layers.BatchNormalization(momentum=0.9)(image)
            image = keras.layers.Dropout(dropout)(image)
        return dense(64)(keras.layers.Flatten()(image))

    fitted = fit_net(body, sample, Schedule(batch=32, epochs=20, patience=5))
    return replace(fitted, notes=sample_notes(sample.training, context.training))
