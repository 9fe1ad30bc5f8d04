"""What every reference model and baseline promises, and what is particular to some."""

import json
import threading
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.model.file import open_session
from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_trainer import models
from fraudstream_trainer.data import samples
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.export import model_file as export
from fraudstream_trainer.export.forests import ForestNode, sum_of_trees
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.calibration import Calibration
from fraudstream_trainer.learning.feature_selection import FeatureSelection
from fraudstream_trainer.models import gaussian, knn, svm
from fraudstream_trainer.training import train_model
from tests.topics import message
from tests.trainer import made_up

NETS = ("ann", "ann-undersampled", "mlp", "resnet", "cnn")
OTHERS = ("tree", "knn", "svm", "gaussian", "logistic", "lightgbm")
every_model = pytest.mark.parametrize("model_name", NETS + OTHERS)


def three_days(rows=3000):
    """Frauds lie far out in four of twelve columns, of which one is an amount."""
    made = made_up.dataset(rows, fraud_rate=0.1)
    made.inputs[:, 8:] += 2 * made.labels[:, None]
    made.inputs[:, 11] = np.exp(made.inputs[:, 11] / 2)
    roles = replace(made.roles, amount="x11")
    return made_up.changed(made, roles=roles, times=made.times * 3 * 86_400 / rows)


SPLIT = split_dataset(three_days(), 0.2, 0)


def context(training):
    return models.TrainingContext(training, training, 0, lambda fraction, detail: None)


@cache
def trained(model_name):
    return train_model(SPLIT, model_name, 0)


def model_and_rows(model_name):
    test = SPLIT.test.with_time_as_input() if model_name in models.USES_TIME_INPUT else SPLIT.test
    return OnnxModel(trained(model_name).content, model_name), test.inputs.copy()


def run(graph, inputs):
    session = open_session(graph.SerializeToString())
    return session.run(None, {graph.graph.input[0].name: np.asarray(inputs, np.float32)})[0]


@every_model
def test_scores_rank_frauds_first_and_average_the_natural_rate(model_name):
    model, rows = model_and_rows(model_name)
    assert model.card.metrics["test"]["roc_auc"] > 0.9
    assert model.score(rows).mean() == pytest.approx(SPLIT.test.labels.mean(), abs=0.025)


@every_model
def test_a_score_does_not_depend_on_its_batch(model_name):
    model, rows = model_and_rows(model_name)
    whole = model.score(rows)
    for count in (len(rows), 77):
        parts = [model.score(part) for part in np.array_split(rows, count)]
        assert np.concatenate(parts) == pytest.approx(whole, abs=1e-6)
    assert model.score(rows[:0]).shape == (0,)
    rows[1] = np.nan
    assert np.flatnonzero(np.isnan(model.score(rows))).tolist() == [1]


@every_model
def test_the_stream_alerts_as_the_file_does(model_name, topics):
    model, rows = model_and_rows(model_name)
    fields = [dict(zip(model.card.inputs, row, strict=True)) for row in rows[:150].tolist()]
    topics.send([message(each, id=str(number)) for number, each in enumerate(fields)])
    topics.send([message(fields[0], x9=np.nan)])
    options = ScoreOptions(group=topics.group, until_caught_up=True)
    scorer = Scorer(topics.settings(), model, options)
    scorer.run(threading.Event())

    scores = model.score(rows[:150])
    expected = {str(row): scores[row] for row in np.flatnonzero(scores >= model.card.threshold)}
    alerts = [json.loads(record.value) for record in topics.read(topics.alerts)]
    assert expected
    assert {a["transaction_id"]: a["score"] for a in alerts} == pytest.approx(expected, abs=1e-6)
    totals = scorer.status().totals
    assert (totals.transactions, totals.alerts, totals.dead_letters) == (150, len(expected), 1)


@pytest.mark.parametrize("model_name", ["mlp", "cnn", *OTHERS])
def test_the_same_seed_gives_the_same_file(model_name):
    assert train_model(SPLIT, model_name, 0).content == trained(model_name).content


@pytest.mark.parametrize("model_name", NETS)
def test_a_net_records_its_epochs_and_a_connected_diagram(model_name):
    fitted = trained(model_name).fitted
    assert set(fitted.epochs) == {"loss", "val_loss", "accuracy", "val_accuracy"}
    assert fitted.epochs["loss"][-1] < fitted.epochs["loss"][0]
    fed_on = {source for layer in fitted.layers for source in layer.sources}
    assert fed_on == {layer.name for layer in fitted.layers[:-1]}


def test_ann_has_the_published_layers():
    assert [layer.description for layer in trained("ann").fitted.layers[2:]] == [
        "Dense 16, ReLU",
        "Dense 24, ReLU",
        "Dropout 0.25",
        "Dense 20, ReLU",
        "Dense 24, ReLU",
        "Dense 1",
    ]


@pytest.mark.parametrize("model_name", OTHERS)
def test_a_table_of_another_layout_without_a_time_trains(model_name, real_data):
    roles = Roles(label="isFraud", time="none", amount="amount", drop=("step",))
    dataset = read_dataset(Source(real_data / "as-saved" / "paysim-saved-by-excel.csv", roles))
    split = split_dataset(dataset, 0.2, 0)
    if model_name == "gaussian":  # It trains and exports, but its densities do not suit this table.
        with pytest.raises(FraudstreamError, match="worse than ranking by the amount"):
            train_model(split, model_name, 0)
        return
    content = train_model(split, model_name, 0).content
    assert OnnxModel(content, model_name).card.inputs == dataset.columns


@pytest.mark.parametrize("module", [knn, svm])
def test_the_card_says_when_a_sample_was_learnt(module, monkeypatch):
    model_name = module.__name__.rpartition(".")[2]
    assert model_and_rows(model_name)[0].card.training.notes == ()
    monkeypatch.setattr(module, "SAMPLE", 500)
    (note,) = OnnxModel(train_model(SPLIT, model_name, 0).content, model_name).card.training.notes
    frauds = SPLIT.training.frauds
    assert f"500 of the 1,800 training rows, with {frauds} of the {frauds} frauds" in note


def test_knn_is_positive_where_five_neighbours_vote_fraud():
    split = split_dataset(made_up.dataset(fraud_rate=0.3), 0.2, 0)
    selection = FeatureSelection.of(split.training)
    voters = KNeighborsClassifier(5).fit(
        selection.apply(split.training.inputs), split.training.labels
    )
    logits = run(knn.fit(context(split.training)).graph, split.test.inputs)
    assert np.array_equal(logits > 0, voters.predict(selection.apply(split.test.inputs)))


def test_a_threshold_between_two_float32_values_parts_them():
    low = np.float32(1)
    high = np.nextafter(low, np.float32(2))
    graph = Graph()
    tree = ForestNode(0, float(high) - 1e-12, -1.0, 1.0)
    model = graph.model(1, sum_of_trees(graph, graph.input, [tree]))
    assert run(model, [[low], [high]]).tolist() == [-1, 1]


def test_the_gaussian_learns_nothing_from_the_values_of_frauds():
    dataset = made_up.dataset(width=4)
    moved = replace(dataset, inputs=dataset.inputs + np.float32(5) * dataset.labels[:, None])
    assert gaussian.fit(context(dataset)).graph == gaussian.fit(context(moved)).graph


@pytest.mark.parametrize(("days", "hour_counts"), [(3, True), (0.5, False)])
def test_the_gaussian_uses_the_hour_once_it_has_seen_a_whole_day(days, hour_counts):
    dataset = three_days()
    dataset = made_up.changed(dataset, times=dataset.times * days / 3).with_time_as_input()
    rows = np.tile(dataset.inputs[0], (3, 1))
    rows[:, -1] = [3600, 3600 + 86_400, 12 * 3600]
    night, next_night, noon = run(gaussian.fit(context(dataset)).graph, rows)
    assert night == next_night
    assert (night != noon) == hour_counts


def test_extreme_log_odds_keep_their_order_and_stay_short_of_certainty():
    calibration = Calibration(1, 0)
    logits = np.float32([-1e4, -1e3, -800, -21, -19, 19, 21, 40, 41, 1e3, 1e4])
    scores = run(export.calibrated(made_up.linear_graph([1]), calibration), logits[:, None])
    assert (np.diff([0, *scores, 1]) > 0).all()
    assert scores == pytest.approx(calibration.probabilities(logits.astype(float)), rel=1e-9, abs=0)


def test_a_duplicate_repeats_the_time_too():
    dataset = made_up.dataset(10).take(np.array([0, 1, 0, 1, 2]))
    dataset.times[3] = 7
    assert samples.without_duplicates(dataset).times.tolist() == [0, 1, 7, 2]


def test_a_balanced_sample_keeps_every_fraud():
    dataset = made_up.dataset()
    sample = samples.balanced(dataset, 0)
    assert (sample.frauds, len(set(sample.times))) == (dataset.frauds, 2 * dataset.frauds)
