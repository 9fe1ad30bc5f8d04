from dataclasses import replace

import numpy as np
import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.model.file import open_session
from fraudstream.model.scoring import OnnxModel
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.evaluation.thresholds import Threshold
from fraudstream_trainer.export import model_file as export
from fraudstream_trainer.learning.calibration import Calibration, calibrate
from fraudstream_trainer.models import MODELS
from fraudstream_trainer.training import train_model
from tests.batches import run_pipeline
from tests.trainer import made_up


@pytest.fixture(autouse=True)
def linear_model(monkeypatch):
    monkeypatch.setitem(MODELS, "linear", made_up.__name__)


@pytest.fixture
def split():
    return split_dataset(made_up.dataset(), 0.2, 0)


def trained(split, **options):
    return OnnxModel(train_model(split, "linear", 0, **options).content, "linear.onnx")


def test_the_cards_figures_are_those_of_the_finished_file(split):
    model = trained(split)
    for name, block in {"validation": split.validation, "test": split.test}.items():
        verdicts = run_pipeline(model, block.inputs)
        figures = measure(block.labels, verdicts.scores, verdicts.alerts, block.amounts)
        assert model.card.metrics[name] == figures


def test_the_test_block_changes_nothing_but_its_own_figures(split):
    first, second = trained(split), trained(replace(split, test=made_up.dataset(500, seed=9)))
    assert np.array_equal(first.score(split.test.inputs), second.score(split.test.inputs))
    changed = {name for name, value in first.card if value != getattr(second.card, name)}
    assert changed == {"metrics", "blocks", "version"}
    assert first.card.metrics["validation"] == second.card.metrics["validation"]
    assert first.card.blocks["validation"] == second.card.blocks["validation"]


@pytest.mark.parametrize("timed", [True, False])
def test_the_model_knows_its_training_and_validation_rows_from_its_test_rows(timed):
    split = split_dataset(made_up.dataset(timed=timed), 0.2, 0)
    model = trained(split)
    assert model.learnt_from(split.training.inputs, split.training.times).all()
    assert model.learnt_from(split.validation.inputs, None).all()
    assert not model.learnt_from(split.test.inputs, None).any()


def test_a_later_transaction_that_repeats_learnt_inputs_is_new(split):
    inputs = split.training.inputs[[0, 0]]
    assert trained(split).learnt_from(inputs, np.array([0.0, 3200.0])).tolist() == [True, False]


def test_a_policy_is_one_function(split):
    card = trained(split, policy=lambda sweep: Threshold(0.25, "a quarter")).card
    assert (card.threshold, card.threshold_policy) == (0.25, "a quarter")


def test_the_reference_describes_the_training_rows(split):
    model = trained(split)
    assert model.typical == pytest.approx(np.median(split.training.inputs, axis=0))
    reference = model.card.reference.inputs["x3"]
    below = [(split.training.inputs[:, 3] <= edge).mean() for edge in reference.edges]
    assert np.cumsum(reference.shares) == pytest.approx([*below, 1], abs=1e-4)


def test_an_export_that_disagrees_with_the_native_model_is_refused(split, monkeypatch):
    faithful = made_up.linear_graph
    monkeypatch.setattr(made_up, "linear_graph", lambda weights: faithful(weights * 1.001))
    with pytest.raises(FraudstreamError, match="export refused"):
        trained(split)


def test_calibration_recovers_the_true_probabilities_from_distorted_logits():
    random = np.random.default_rng(0)
    log_odds = random.normal(-6, 2, 200_000)
    labels = random.random(200_000) < 1 / (1 + np.exp(-log_odds))
    calibration = calibrate(3 * log_odds + 15, labels)
    assert (calibration.slope, calibration.intercept) == pytest.approx((1 / 3, -5), rel=0.03)


def test_classes_that_do_not_overlap_are_not_calibrated_to_certainty():
    labels = np.arange(1000) < 8
    logits = np.where(labels, 5.0, -5.0)
    assert calibrate(logits, labels).probabilities(logits)[0] == pytest.approx(0.9)


def test_a_model_that_ranks_backwards_is_refused(split):
    backwards = replace(split.validation, inputs=-split.validation.inputs)
    with pytest.raises(FraudstreamError, match="does not rank frauds above"):
        train_model(replace(split, validation=backwards), "linear", 0)


def test_probabilities_keep_their_order_where_float32_would_tie_them():
    graph = export.calibrated(made_up.linear_graph([1]), Calibration(1, 0))
    logits = np.linspace(-100, 30, 1000, dtype=np.float32)[:, None]
    (scores,) = open_session(graph.SerializeToString()).run(None, {export.INPUT: logits})
    assert (np.diff(scores) > 0).all()
    assert 0 < scores[0] < scores[-1] < 1
