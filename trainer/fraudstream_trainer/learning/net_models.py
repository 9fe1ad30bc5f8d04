"""The default model's nets. Importing this module loads TensorFlow."""

import math

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.inputs import Inputs
from fraudstream_trainer.learning.ensemble import GENUINE_PER_STEP, EnsembleSettings, train_ensemble
from fraudstream_trainer.learning.nets import Tensor, as_fitted, keras, reset_and_seed, tf
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, Progress

NETS = EnsembleSettings(8, (48, 24), steps=1200, frauds_per_step=4, weight_decay=0.05)
FIRST_STAGE = EnsembleSettings(
    1, (64,), steps=800, frauds_per_step=8, weight_decay=1.5, fraud_noise=0.3
)
QUARTILE_RANGE = 1.35
"""Of a normal distribution."""
ROWS_TO_SCALE_BY = 50_000


def fit_nets(
    settings: EnsembleSettings,
    inputs: Inputs,
    labels: NDArray[np.bool_],
    seed: int,
    progress: Progress,
) -> FittedModel:
    """The logits are those of the natural fraud rate, so they can be averaged with the trees'."""
    reset_and_seed(seed)
    scaling = Scaling.robust(inputs[:: len(inputs) // ROWS_TO_SCALE_BY + 1])
    centre = scaling.centre.astype(np.float32)
    factor = (QUARTILE_RANGE / scaling.spread).astype(np.float32)

    def prepare(raw: Tensor) -> Tensor:
        """Square roots shorten heavy tails, and onnxruntime takes them faster than logarithms."""
        scaled = (raw - centre) * factor
        return scaled / tf.sqrt(1 + tf.abs(scaled))

    features, random = np.asarray(prepare(inputs)), np.random.default_rng(seed)
    ensemble = train_ensemble(
        settings, features, labels, random, lambda fraction: progress(fraction, "nets")
    )
    shift = math.log(labels.sum() / (~labels).sum() * GENUINE_PER_STEP / settings.frauds_per_step)

    def logit(raw: Tensor) -> Tensor:
        return (ensemble.mean_logit(prepare(raw)) + shift)[:, None]

    raw = keras.Input((inputs.shape[1],), name="raw")
    return as_fitted(keras.Model(raw, keras.layers.Lambda(logit, output_shape=(1,))(raw)))
