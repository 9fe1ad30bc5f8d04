"""Derived features from training to `predict`, `evaluate` and messages, through the Python API."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream.codecs.decoding import Decoder
from fraudstream.errors import FraudstreamError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.tables import table as tables

ROLES = {"label": "fraud", "time": "paid_at", "amount": "amount", "id": "payment"}
ENTITIES = ["card", "device"]
START = pd.Timestamp("2024-01-01")
OWN = """[features]
account_age = "seconds_between(signed_up, paid_at)"
away = "distance_km(lat, 0, 10, 0)"
domain = "split_part(email, '@', 2)"
"""
WITH_HISTORY = """
last_kind = "previous(kind, card)"
same_kind = "previous(kind, card) = kind"
after_fuel = "previous(kind, card) IN ('fuel', 'none')"
addresses = "window_distinct(email, card, '1d')"
chargebacks = "known_frauds(device, '7d')"
"""


def payments(rows=3000, days=120):
    random = np.random.default_rng(0)
    fraud = random.random(rows) < 0.08
    paid_at = START + pd.to_timedelta(np.sort(random.integers(0, days * 24, rows)), "h")
    age = pd.to_timedelta(random.exponential(np.where(fraud, 3, 300)).round(), "h")
    return pd.DataFrame(
        {
            "payment": [f"p{row}" for row in range(rows)],
            "paid_at": paid_at,
            "signed_up": (paid_at - age).astype(str),
            "card": [f"c{card}" for card in random.integers(0, 30, rows)],
            "device": [f"d{device}" for device in random.integers(0, 40, rows)],
            "email": [f"user{row}@{'ab'[row % 2]}.example" for row in range(rows)],
            "kind": random.choice(["food", "fuel", "travel"], rows),
            "lat": random.uniform(0, 20, rows).round(2),
            "run": random.choice(["north", "south"], rows),
            "amount": random.exponential(np.where(fraud, 120, 40)).round(2),
            "fraud": fraud.astype(int),
        }
    )


def train(frame, folder, text, **keywords):
    (folder / "features.toml").write_text(text)
    return fraudstream.train(
        frame, model="logistic", features=folder / "features.toml", **ROLES, **keywords
    )


@pytest.fixture(scope="module")
def frame():
    return payments()


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    return train(frame, tmp_path_factory.mktemp("model"), OWN + WITH_HISTORY, entities=ENTITIES)


def assert_same(found, expected):
    """The last bit of a score depends on the row's place in its batch."""
    pd.testing.assert_frame_equal(found, expected, rtol=1e-14, atol=0)


def from_messages(model, frame, tmp_path):
    """The scores and the shown values of the rows, sent as messages without outcomes."""
    model.save(tmp_path / "model.onnx")
    pipeline, card = Pipeline(OnnxModel.load(tmp_path / "model.onnx")), model.card
    records = frame.drop(columns=["fraud"]).astype({"paid_at": str}).to_dict("records")
    decoder = Decoder(card.fields, card.roles, history=card.history is not None)
    decoded = decoder.decode([json.dumps(record).encode() for record in records])
    assert not decoded.faults
    windows = None
    if pipeline.window_plan:
        store = pipeline.new_store()
        windows = store.read(store.add(decoded.batch))
    result = pipeline.run(decoded.batch, windows)
    return result.scores, pd.DataFrame(pipeline.evidence(result))


def test_features_without_an_entity_read_fields_that_are_no_inputs(frame, tmp_path):
    stateless = frame.drop(columns=ENTITIES)
    model = train(stateless, tmp_path, OWN)
    assert (model.card.format_version, model.card.history) == (2, None)
    assert {"signed_up", "email"} <= set(model.card.fields.names) - set(model.card.features.names)
    assert model.card.metrics["test"]["roc_auc"] > 0.95
    stateless.to_csv(tmp_path / "payments.csv", index=False)
    scores, shown = from_messages(model, stateless, tmp_path)
    assert (scores == model.predict(tmp_path / "payments.csv").score).all()
    age = frame.paid_at - pd.to_datetime(frame.signed_up)
    assert (shown.account_age == age.dt.total_seconds()).all()
    assert set(shown.domain) == {"a.example", "b.example"}


def test_a_model_without_derived_features_keeps_format_1(frame):
    plain = frame[[*ROLES.values(), "lat"]]
    assert fraudstream.train(plain, model="logistic", **ROLES).card.format_version == 1


def test_predict_gives_the_figures_of_training(model, frame):
    assert "run" in model.card.features.names
    figures = model.evaluate(frame).figures
    assert figures == pytest.approx(model.card.metrics["test"])


def test_a_file_without_labels_is_a_stream_without_chargebacks(model, frame, tmp_path):
    frame = frame.assign(run="north")
    scores, _ = from_messages(model, frame, tmp_path)
    assert (model.predict(frame.drop(columns="fraud")).score == scores).all()
    assert (model.predict(frame.assign(fraud=0)).score == scores).all()


def test_the_previous_text_is_a_category_and_can_be_compared(model, frame, tmp_path):
    _, shown = from_messages(model, frame.assign(run="north"), tmp_path)
    last = frame.groupby("card").kind.shift()
    assert shown.last_kind.fillna("").tolist() == last.fillna("").tolist()
    for name, expected in (("same_kind", last == frame.kind), ("after_fuel", last == "fuel")):
        np.testing.assert_array_equal(shown[name], expected.astype(float).where(last.notna()))


def test_card_testing_and_a_shared_device_are_visible(model, frame, tmp_path):
    attack = frame[:240].assign(
        run="north",
        paid_at=START + pd.to_timedelta(np.arange(240) * 3, "s"),
        card=["c0"] * 40 + [f"stolen{card}" for card in range(200)],
        device=["d0"] * 40 + ["d1"] * 200,
    )
    _, shown = from_messages(model, attack, tmp_path)
    assert shown["card count 5m"][39] == 40
    assert shown["device distinct card 1h"][239] == 200


def test_scores_do_not_depend_on_batches_or_on_the_order_of_rows(model, frame, monkeypatch):
    whole = model.predict(frame)
    assert model.predict(frame.sample(frac=1, random_state=0)).sort_index().equals(whole)
    monkeypatch.setattr(tables, "MAX_ROWS_AT_ONCE", 97)
    assert_same(model.predict(frame), whole)


@pytest.mark.parametrize("overlaps", [False, True])
def test_history_gives_the_scores_of_the_whole_file(model, frame, overlaps):
    cut = next(row for row in range(2500, 3000) if frame.paid_at[row] == frame.paid_at[row - 1])
    later = model.predict(frame[cut:], history=frame if overlaps else frame[:cut])
    assert_same(later, model.predict(frame)[cut:])


def test_evaluate_leaves_out_rows_whose_windows_are_not_full(model, frame):
    last_weeks, earlier = frame[2600:], frame[:2600]
    with pytest.raises(FraudstreamError, match=r"none of the 400 new rows .* `history`"):
        model.evaluate(last_weeks)
    with pytest.raises(FraudstreamError, match="none of the 400 new rows"):
        model.evaluate(last_weeks, history=frame[:1500])
    assert model.evaluate(last_weeks, history=earlier).figures["transactions"] == 400
    partly = model.evaluate(last_weeks, history=earlier[1900:])
    cold = (last_weeks.paid_at < frame.paid_at[1900] + pd.Timedelta(days=37)).sum()
    assert 0 < partly.incomplete_rows_left_out == cold == 400 - partly.figures["transactions"]


def test_a_repeated_transaction_counts_once_and_alerts_once(model, frame):
    twice = frame.loc[frame.index.repeat(2)]
    once, found = model.predict(frame), model.predict(twice)
    assert_same(found[::2], once)
    assert once.alert.any() and not found[1::2].alert.any()
    assert model.evaluate(twice).figures == model.evaluate(frame).figures


def test_a_short_table_trains_and_says_that_its_windows_were_not_full(caplog):
    short = payments(days=20)
    with caplog.at_level(logging.INFO, "fraudstream"):
        model = fraudstream.train(
            short, model="logistic", entities=ENTITIES, label_delay="1d", **ROLES
        )
    assert "whose windows were not yet full" in caplog.text
    assert model.evaluate(short).figures == pytest.approx(model.card.metrics["test"])


def test_training_leaves_rows_without_full_windows_out_of_its_figures(frame):
    model = fraudstream.train(
        frame, model="logistic", entities=ENTITIES, split="stratified", **ROLES
    )
    assert "out of the quality figures" in " ".join(model.card.training.notes)
    assert model.evaluate(frame).figures == pytest.approx(model.card.metrics["test"])


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('x = "amuont * 2"', "Did you mean 'amount'"),
        ('x = "fraud"', "because it is the label"),
        ('x = "paid_at"', "a date itself"),
        ('amount = "lat"', "Rename the feature"),
        ('x = "lower(previous(kind, card))"', "Put other functions inside it"),
        ('x = "seconds_since(card)"', "needs history"),
    ],
)
def test_a_wrong_feature_is_refused_with_its_line(frame, tmp_path, line, problem):
    with pytest.raises(FraudstreamError, match=rf"features.toml, line 2: .*{problem}"):
        train(frame[:200], tmp_path, f"[features]\n{line}")
