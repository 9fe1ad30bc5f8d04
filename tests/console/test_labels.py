"""An empty label means that the outcome is not known yet, in every command."""

import json

import numpy as np
import pandas as pd
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.codecs.decoding import Decoder
from fraudstream.errors import FraudstreamError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.prediction import predict_file
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from tests.in_process import invoke

ROLES = ("--label", "fraud", "--time", "paid", "--amount", "amount")


def payments(count, seed):
    """Every tenth label is empty."""
    random = np.random.default_rng(seed)
    fraud = random.random(count) < 0.2
    return pd.DataFrame(
        {
            "paid": 1_704_067_200 + 600 * (np.arange(count) + 5000 * seed),
            "amount": (random.exponential(20, count) * (1 + 3 * fraud)).round(2),
            "abroad": (random.random(count) < 0.1 + 0.5 * fraud).astype(int),
            "fraud": np.where(np.arange(count) % 10, fraud.astype(int).astype(str), ""),
        }
    )


def saved(frame, folder, name="data.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    data, model = saved(payments(1000, 0), folder), folder / "model.onnx"
    return model, invoke("train", data, *ROLES, "--model", "logistic", "--out", model).stderr


def predicted(trained, frame, folder, **options):
    out = folder / "scores.csv"
    predict_file(OnnxModel.load(trained[0]), Source(saved(frame, folder)), out, **options)
    return pd.read_csv(out, dtype=str, keep_default_na=False)


def test_train_leaves_out_rows_without_a_label_and_counts_them(trained, tmp_path):
    assert "Left out 100 of 1,000 rows, which have no label yet" in trained[1]
    frame, roles = payments(1000, 0), Roles(label="fraud", time="paid", amount="amount")
    dataset = read_dataset(Source(saved(frame, tmp_path), roles))
    assert (len(dataset), dataset.frauds) == (900, (frame.fraud == "1").sum())
    with pytest.raises(FraudstreamError, match="column fraud is empty in all 1,000 rows"):
        read_dataset(Source(saved(frame.assign(fraud=""), tmp_path), roles))


def test_evaluate_measures_only_rows_with_a_label(trained, tmp_path):
    frame = payments(200, 1)
    both, known = (
        invoke("evaluate", saved(rows, tmp_path), "--model", trained[0], "--json")
        for rows in (frame, frame[frame.fraud != ""])
    )
    assert "Left out 20 of 200 rows, which have no label yet" in both.stderr
    both, known = json.loads(both.stdout), json.loads(known.stdout)
    assert {key for key in both if both[key] != known[key]} - {"drift"} == {
        "rows",
        "unlabelled_rows_left_out",
    }


def test_predict_ignores_the_label_and_keeps_an_empty_one_empty(trained, tmp_path):
    frame = payments(20, 1)
    kept = predicted(trained, frame, tmp_path, keep=["fraud"])
    assert kept.fraud.tolist() == frame.fraud.tolist()
    assert predicted(trained, frame.assign(fraud="pending"), tmp_path).score.equals(kept.score)


def test_replay_publishes_no_outcome_for_an_empty_label(topics, tmp_path):
    data = saved(payments(12, 1), tmp_path)
    invoke("replay", data, *ROLES, "--speed", "max", "--label-delay", "1h", *topics.flags())
    assert len(topics.read(topics.transactions)) == 12
    published = {outcome["id"] for outcome in topics.read_json(topics.outcomes)}
    assert published == set(map(str, range(1, 13))) - {"1", "11"}


def test_a_column_of_0_and_1_takes_true_and_false_but_an_amount_does_not(trained, tmp_path):
    frame = payments(20, 1)
    as_words = frame.assign(abroad=frame.abroad == 1)
    assert predicted(trained, as_words, tmp_path).equals(predicted(trained, frame, tmp_path))
    with pytest.raises(FraudstreamError, match="column amount: 'True' is not a number"):
        predicted(trained, frame.assign(amount=True), tmp_path)

    card = OnnxModel.load(trained[0]).card
    cells = [(5, True), (5, "false"), (5, 1), (True, 1)]
    messages = [json.dumps({"paid": 1.8e9, "amount": a, "abroad": b}).encode() for a, b in cells]
    batch, faults, _ = Decoder(card.features, card.roles).decode(messages)
    assert (batch.field("abroad").tolist(), list(faults)) == ([1, 0, 1], [3])
