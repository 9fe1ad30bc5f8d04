"""Trains a Keras net reproducibly, and converts it to ONNX."""

import logging
import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.export.graphs import OPSET
from fraudstream_trainer.learning.quiet import silenced_stderr
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, LayerInfo, TrainingContext

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with silenced_stderr():
    import keras
    import tensorflow as tf
    import tf2onnx

    tf.config.list_physical_devices()  # complains, once, if there is no GPU
for library in ("tensorflow", "tf2onnx"):
    logging.getLogger(library).setLevel(logging.ERROR)

__all__ = [
    "Layer",
    "Schedule",
    "Tensor",
    "as_fitted",
    "dense",
    "fit_net",
    "keras",
    "reset_and_seed",
    "scaled",
    "tf",
]

Tensor = Any
Layer = Any

SCORING_BATCH = 8192
LEAST_STEPS = 64
"""Of an epoch. For a small file the batch shrinks to give these, though not below 32 rows."""


@dataclass(frozen=True)
class Schedule:
    """Adam on cross-entropy. With `patience`, the epoch of least validation loss is kept."""

    batch: int
    epochs: int
    learning_rate: float = 1e-3
    patience: int | None = None


def dense(units: int, initializer: object = "glorot_uniform") -> Layer:
    return keras.layers.Dense(units, activation="relu", kernel_initializer=initializer)


def scaled(values: Tensor, scaling: Scaling) -> Tensor:
    return keras.layers.Normalization(mean=scaling.centre, variance=scaling.spread**2)(values)


def fit_net(
    body: Callable[[Tensor], Tensor],
    context: TrainingContext,
    schedule: Schedule,
    head_initializer: Callable[[], object] = keras.initializers.GlorotUniform,
) -> FittedModel:
    """Put one logit on top of `body`, and train it. `body` must create its layers when called.

    The logit's bias starts at the log-odds of the training rows. Its sigmoid is in the loss.
    """
    reset_and_seed(context.seed)
    training, validation = context.training, context.validation
    raw = keras.Input((len(training.columns),), name="raw")
    base_log_odds = math.log(training.frauds / (len(training) - training.frauds))
    head = keras.layers.Dense(
        1,
        kernel_initializer=head_initializer(),
        bias_initializer=keras.initializers.Constant(base_log_odds),
        name="logit",
    )
    net = keras.Model(raw, head(body(raw)))
    net.compile(
        keras.optimizers.Adam(schedule.learning_rate),
        keras.losses.BinaryCrossentropy(from_logits=True),
        metrics=[keras.metrics.BinaryAccuracy("accuracy", threshold=0.0)],
        jit_compile=False,
        steps_per_execution=256,
    )

    def report(epoch: int, logs: dict[str, float]) -> None:
        detail = f"epoch {epoch + 1}, validation loss {logs['val_loss']:.5f}"
        context.progress((epoch + 1) / schedule.epochs, detail)

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=report)]
    if schedule.patience is not None:
        callbacks.append(
            keras.callbacks.EarlyStopping(patience=schedule.patience, restore_best_weights=True)
        )
    record = net.fit(
        training.inputs,
        training.labels.astype(np.float32),
        batch_size=min(max(len(training) // LEAST_STEPS, 32), schedule.batch),
        epochs=schedule.epochs,
        validation_data=(validation.inputs, validation.labels.astype(np.float32)),
        validation_batch_size=SCORING_BATCH,
        callbacks=callbacks,
        verbose=0,
    )
    return replace(as_fitted(net), epochs=record.history)


def as_fitted(net: Layer) -> FittedModel:
    """Convert a trained Functional net that has one input and gives one logit."""

    def native_logits(inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        batches = np.split(inputs, range(SCORING_BATCH, len(inputs), SCORING_BATCH))
        logits = [net(batch, training=False) for batch in batches]
        return np.concatenate(logits, dtype=np.float64).ravel()

    signature = [tf.TensorSpec(net.inputs[0].shape, tf.float32, name="raw")]
    with silenced_stderr():
        graph, _ = tf2onnx.convert.from_keras(net, input_signature=signature, opset=OPSET)
    return FittedModel(graph, native_logits, layers=_diagram(net))


def _diagram(net: Layer) -> tuple[LayerInfo, ...]:
    makers = {id(step.output): step.name for step in net.operations}
    return tuple(
        LayerInfo(
            step.name,
            _describe(step),
            tuple(
                makers[id(each)] for each in keras.tree.flatten(step.input) if id(each) in makers
            ),
        )
        for step in net.operations
    )


def _describe(step: Layer) -> str:
    kind = type(step).__name__.removesuffix("Layer")
    if isinstance(step, keras.layers.Dropout):
        return f"{kind} {step.rate}"
    shape = "x".join(map(str, step.output.shape[1:]))
    relu = getattr(step, "activation", None) is keras.activations.relu
    return f"{kind} {shape}{', ReLU' if relu else ''}"


def reset_and_seed(seed: int) -> None:
    """Call before creating a net's layers: the same seed then gives the same weights."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()
    # One thread sums in one order, whatever the machine's cores. It cannot be set once TensorFlow
    # has run in this process.
    with suppress(RuntimeError):
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
