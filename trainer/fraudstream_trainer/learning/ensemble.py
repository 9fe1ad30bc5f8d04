"""Small nets of one shape, trained side by side, each on draws of its own."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.learning.nets import Layer, Tensor, keras

GENUINE_PER_STEP = 240
LEARNING_RATE = 3e-3
STEPS_AT_ONCE = 100

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class EnsembleSettings:
    """Each step draws a fixed number of each class, so the logits' scale ignores the fraud rate."""

    members: int
    hidden: tuple[int, ...]
    steps: int
    frauds_per_step: int
    weight_decay: float
    fraud_noise: float = 0.0


@dataclass(frozen=True)
class Ensemble:
    """For each layer, kernels `[members, in, out]` and biases `[members, 1, out]`."""

    layers: list[tuple[Floats, Floats]]

    def mean_logit(self, features: Tensor) -> Tensor:
        """From `[rows, features]` to `[rows]`."""
        values = keras.ops.expand_dims(features, 0)
        for depth, (kernel, bias) in enumerate(self.layers):
            values = keras.ops.matmul(keras.ops.relu(values) if depth else values, kernel) + bias
        return keras.ops.mean(values, axis=(0, 2))


def train_ensemble(
    settings: EnsembleSettings,
    features: Floats,
    labels: NDArray[np.bool_],
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> Ensemble:
    """AdamW on cross-entropy, with a cosine schedule and no early stopping."""
    members = settings.members
    values = rows = keras.Input((members, features.shape[1]))
    layers: list[Layer] = []
    for units in (*settings.hidden, 1):
        is_logit = len(layers) == len(settings.hidden)
        start = math.log(settings.frauds_per_step / GENUINE_PER_STEP) if is_logit else 0.0
        layers.append(
            keras.layers.EinsumDense(
                "rmi,mio->rmo",
                (members, units),
                activation=None if is_logit else "relu",
                bias_axes="mo",
                kernel_initializer=keras.initializers.RandomNormal(0, values.shape[-1] ** -0.5),
                bias_initializer=keras.initializers.Constant(start),
            )
        )
        values = layers[-1](values)
    net = keras.Model(rows, values)
    optimizer = keras.optimizers.AdamW(
        keras.optimizers.schedules.CosineDecay(LEARNING_RATE, settings.steps), settings.weight_decay
    )
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    loss = keras.losses.BinaryCrossentropy(from_logits=True)
    net.compile(optimizer, loss, jit_compile=False, steps_per_execution=STEPS_AT_ONCE)
    report = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: progress(step / settings.steps)
    )
    draws = _draws(settings, features[labels], features[~labels], random)
    net.fit(draws, steps_per_epoch=settings.steps, shuffle=False, callbacks=[report], verbose=0)
    return Ensemble([(layer.kernel.numpy(), layer.bias.numpy()[:, None]) for layer in layers])


def _draws(
    settings: EnsembleSettings, frauds: Floats, genuine: Floats, random: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    few, members = settings.frauds_per_step, settings.members
    labels = np.zeros((few + GENUINE_PER_STEP, members, 1), np.float32)
    labels[:few] = 1
    # All drawn now: Keras reads ahead on a thread, and must not decide what is drawn next.
    fraud_rows = random.integers(len(frauds), size=(settings.steps, few, members))
    genuine_rows = random.integers(len(genuine), size=(settings.steps, GENUINE_PER_STEP, members))
    noise = random.normal(0, settings.fraud_noise, (*fraud_rows.shape, frauds.shape[1]))
    blurred = (frauds[fraud_rows] + noise).astype(np.float32)
    return (
        (np.concatenate([drawn, genuine[rows]]), labels)
        for drawn, rows in zip(blurred, genuine_rows, strict=True)
    )
