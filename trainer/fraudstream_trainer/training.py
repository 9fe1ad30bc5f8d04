"""From a split to a model file: fit, calibrate, export, verify, choose the threshold, describe."""

import logging
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.schema import Schema
from fraudstream.errors import FraudstreamError
from fraudstream.model.card import FORMAT_VERSION, ModelCard, Training
from fraudstream.model.file import BLANK_VERSION
from fraudstream.model.fingerprints import RowSet
from fraudstream.pipeline.decisions import decide
from fraudstream_trainer import models
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split
from fraudstream_trainer.evaluation.baselines import no_better_than_chance, require_skill
from fraudstream_trainer.evaluation.block_summary import summarise
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.evaluation.thresholds import (
    Policy,
    best_f2,
    choose_threshold,
    require_applicable,
)
from fraudstream_trainer.export import model_file as export
from fraudstream_trainer.export.reference import describe
from fraudstream_trainer.learning.calibration import calibrate

log = logging.getLogger("fraudstream.training")


@dataclass(frozen=True)
class TrainedModel:
    """`fitted` and `validation_scores` come from the training block alone, even after a refit."""

    content: bytes
    fitted: models.FittedModel
    validation_scores: NDArray[np.float64]


def train_model(
    split: Split,
    name: str,
    seed: int,
    policy: Policy = best_f2,
    progress: models.Progress = lambda fraction, detail: None,
) -> TrainedModel:
    """Train the model `name`. The test block is only ever measured."""
    require_applicable(policy, split)
    if name in models.USES_TIME_INPUT:
        test = None if split.test is None else split.test.with_time_as_input()
        split = replace(
            split,
            training=split.training.with_time_as_input(),
            validation=split.validation.with_time_as_input(),
            test=test,
        )
    training, validation = split.training, split.validation
    fitted = models.fit(
        name, models.TrainingContext(training, validation, seed, progress, split.gap)
    )

    progress(None, "calibrating and exporting")
    logits = fitted.native_logits(validation.inputs)
    if not np.isfinite(logits).all():
        raise FraudstreamError(
            f"training on {training.name} overflowed: look for extreme values in its columns"
        )
    calibration = calibrate(logits, validation.labels)
    if calibration.slope <= 0:
        raise no_better_than_chance(training, validation.labels, logits)

    def onnx_scores(model: models.FittedModel, block: Dataset) -> NDArray[np.float64]:
        native = calibration.probabilities(model.native_logits(block.inputs))
        return export.verified_scores(
            export.calibrated(model.graph, calibration), block.inputs, native
        )

    validation_scores = onnx_scores(fitted, validation)
    threshold = choose_threshold(policy, validation, validation_scores)

    shipped = fitted
    if fitted.refit is not None:
        shipped = fitted.refit()
        onnx_scores(shipped, validation)  # Its export must pass the check too.
    scored = [(validation, validation_scores)]
    if split.test is not None:
        scored.append((split.test, onnx_scores(shipped, split.test)))
    if shortcoming := require_skill(training, scored):
        log.warning("%s", shortcoming)
    metrics, blocks = {}, {}
    for key, (block, scores) in zip(("validation", "test"), scored, strict=False):
        alerts = decide(scores, block.amounts, threshold.value, threshold.review_cost).alerts
        metrics[key] = measure(block.labels, scores, alerts, block.amounts)
        blocks[key] = summarise(block, scores, alerts, split.method == "time", seed)

    learnt = [training, validation]
    if fitted.refit is not None and split.gap is not None:
        learnt.append(split.gap)
    # The rows in the gaps are no fair test, since the model has labels that were not known at
    # their time. They are marked like the learnt rows, so that no later evaluation counts them.
    before_test = (training, split.gap, validation, split.test_gap)
    seen = [block for block in before_test if block is not None]
    times = [block.times for block in seen if block.times is not None]
    card = ModelCard(
        format_version=FORMAT_VERSION if training.derived else 1,
        name=name,
        version=BLANK_VERSION,
        inputs=training.columns,
        schema=training.schema,
        derived=training.derived,
        history=training.spec,
        roles=training.roles,
        threshold=threshold.value,
        threshold_policy=threshold.policy,
        review_cost=threshold.review_cost,
        training=Training(
            seed=seed,
            notes=(*shipped.notes, *split.notes),
            split=split.method,
            rows=sum(map(len, learnt)),
            frauds=sum(block.frauds for block in learnt),
            last_time=max((float(each.max()) for each in times), default=None),
            candidates=shipped.candidates,
            importances=_importances(training, shipped.gains),
            shortcoming=shortcoming,
        ),
        metrics=metrics,
        blocks=blocks,
        reference=describe(training, validation_scores),
    )
    own = np.concatenate([block.own_inputs for block in seen])
    learnt_rows = RowSet.of(own, np.concatenate(times) if training.spec else None)
    content = export.model_file(export.calibrated(shipped.graph, calibration), card, learnt_rows)
    return TrainedModel(content, fitted, validation_scores)


def _importances(training: Dataset, gains: NDArray[np.float64] | None) -> dict[str, float]:
    """Each column's share of the gain. The inputs of one category count together."""
    if gains is None or not gains.any():
        return {}
    schema = Schema(
        training.features.columns + (training.derived.columns if training.derived else ())
    )
    shares = [round(float(gains[span].sum() / gains.sum()), 4) for span in schema.spans]
    ranked = sorted(zip(schema.names, shares, strict=True), key=lambda each: -each[1])
    return {name: share for name, share in ranked if share}
