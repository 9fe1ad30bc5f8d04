"""Nothing of the test block reaches the model."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream_trainer import models
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.evaluation.thresholds import AlertBudget, BestF, LeastCost, PrecisionFloor
from fraudstream_trainer.training import train_model
from tests.trainer import made_up

HISTORY = made_up.dataset()
HISTORY = made_up.changed(HISTORY, roles=replace(HISTORY.roles, amount="x0"))


def tampered(rows):
    """The history with other values, labels and amounts in these rows."""
    inputs, labels, amounts = HISTORY.inputs.copy(), HISTORY.labels.copy(), HISTORY.amounts.copy()
    inputs[rows] = 3 * inputs[rows] + 2
    labels[rows] ^= True
    amounts[rows] *= 1000
    return made_up.changed(HISTORY, inputs=inputs, labels=labels, amounts=amounts)


def all_that_was_learnt(dataset, policy):
    content = train_model(split_dataset(dataset, 0.2, 0), "logistic", 0, policy).content
    card = OnnxModel(content, "model").card.model_dump(
        exclude={
            "version": True,
            "metrics": {"test"},
            "blocks": {"test"},
            "training": {"shortcoming"},
        }
    )
    return onnx.load_from_string(content).graph, card


@pytest.mark.parametrize("policy", [BestF(2), PrecisionFloor(0.5), AlertBudget(300), LeastCost(5)])
def test_other_test_rows_change_neither_scaler_nor_weights_nor_threshold(policy):
    other = tampered(slice(3200, None))
    assert all_that_was_learnt(other, policy) == all_that_was_learnt(HISTORY, policy)


def test_the_last_row_before_the_test_block_does_change_the_model():
    graph, _ = all_that_was_learnt(tampered(3199), BestF(2))
    assert graph != all_that_was_learnt(HISTORY, BestF(2))[0]


@pytest.mark.parametrize("method", ["time", "stratified"])
def test_no_model_can_sample_a_test_row_or_a_copy_of_one(method, monkeypatch):
    shown = []

    def fit(name, context):
        shown.extend(map(bytes, np.vstack([context.training.inputs, context.validation.inputs])))
        return made_up.fit(context)

    monkeypatch.setattr(models, "fit", fit)
    with_copies = HISTORY.take(np.random.default_rng(0).integers(0, 4000, 8000))
    split = split_dataset(with_copies, 0.2, 0, method)
    train_model(split, "spy", 0)
    assert len(shown) + len(split.test) == 8000
    assert set(shown).isdisjoint(map(bytes, split.test.inputs))


def test_after_a_stratified_split_even_the_latest_training_row_counts_as_learnt():
    split = split_dataset(HISTORY, 0.2, 0, "stratified")
    training = made_up.changed(split.training, times=split.training.times + 10_000)
    model = OnnxModel(
        train_model(replace(split, training=training), "logistic", 0).content, "model"
    )
    assert model.learnt_from(training.inputs, training.times).all()
    assert not model.learnt_from(split.test.inputs, split.test.times).any()
