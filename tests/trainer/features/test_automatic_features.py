"""The features that `train` finds by itself, on synthetic tables with one planted signal each."""

import logging

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.features.offline import add_labelled
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.features.encodings import Encoder
from fraudstream_trainer.features.sources import Sources
from tests.shop import ROLES, ROWS, shop, stolen_cards


@pytest.fixture
def random():
    return np.random.default_rng(0)


def held_out_precision(model):
    return model.card.metrics["test"]["average_precision"]


@pytest.mark.parametrize("spelling", ["text", "datetime", "milliseconds"])
def test_the_time_since_sign_up_is_found(random, spelling):
    frame = shop(random)
    wait = random.exponential(np.where(frame.fraud, 60, 60 * 86400)).round()
    signed_up = frame.paid_at - pd.to_timedelta(wait, "s")
    frame["signed_up"] = {
        "text": signed_up.astype(str),
        "datetime": signed_up,
        "milliseconds": (signed_up - pd.Timestamp(0)) // pd.Timedelta("1ms"),
    }[spelling]
    model = fraudstream.train(frame, **ROLES)
    assert next(iter(model.card.training.importances)) == "seconds from signed_up to paid_at"
    assert held_out_precision(model) > 0.95
    assert model.evaluate(frame).figures == pytest.approx(model.card.metrics["test"])


def test_a_date_that_is_filled_in_afterwards_is_not_learnt_from(random, caplog):
    frame = shop(random)
    frame["items"] = random.normal(2 * frame.fraud)
    is_disputed = (frame.fraud == 1) & (random.random(ROWS) < 0.7)
    frame["disputed_on"] = (frame.paid_at + pd.Timedelta(days=9)).where(is_disputed)
    with caplog.at_level(logging.INFO, "fraudstream"):
        model = fraudstream.train(frame, model="logistic", **ROLES)
    assert "disputed_on" not in model.card.fields.names
    assert "Left out disputed_on: dates after the transaction" in caplog.text


def test_the_distance_between_two_places_is_found_without_a_time_or_an_amount(random):
    frame = shop(random)[["fraud"]]
    away = np.where(frame.fraud, 3, 0.2)
    for name in ("Latitude", "Longitude"):
        frame[f"home{name}"] = random.uniform(-50, 50, ROWS)
        frame[f"shop{name}"] = frame[f"home{name}"] + random.normal(0, away)
    model = fraudstream.train(frame, label="fraud")
    assert next(iter(model.card.training.importances)).startswith("km from homeLatitude/")
    assert held_out_precision(model) > 0.9


def test_a_category_with_many_values_is_encoded_and_not_stored_in_the_clear(random, tmp_path):
    frame = shop(random)
    stores = np.where(frame.fraud, random.integers(0, 6, ROWS), random.integers(4, 120, ROWS))
    frame["store"] = [f"Boutique {store}" for store in stores]
    model = fraudstream.train(frame, **ROLES)
    assert "store risk" in model.card.derived.expressions and held_out_precision(model) > 0.8
    shouted = frame.assign(store=frame.store.str.upper())
    assert model.predict(shouted).score.equals(model.predict(frame).score)
    model.save(tmp_path / "model.onnx")
    assert b"boutique" not in (tmp_path / "model.onnx").read_bytes().lower()


def test_a_lift_does_not_hold_the_label_of_its_own_row(random, tmp_path):
    frame = shop(random).assign(store=[f"s{store}" for store in random.integers(0, 20, ROWS)])

    def lifts(frame):
        frame.to_csv(tmp_path / "shop.csv", index=False)
        batch = read_dataset(Source(tmp_path / "shop.csv", Roles(**ROLES))).batch
        codes = frame.store.str[1:].to_numpy(float)
        encoder = Encoder(batch, np.arange(2000), lambda text: codes, 0.0)
        encoder.encode_categories(Sources(categories=["store"]))
        return encoder.encodings["store risk"]

    flipped = frame.copy()
    flipped.loc[[100, *range(2000, ROWS)], "fraud"] ^= 1
    before, after = lifts(frame), lifts(flipped)
    assert before.values[100] == after.values[100]
    assert before.table != after.table
    flipped.loc[100, "fraud"] ^= 1
    assert lifts(flipped).table == before.table


def test_a_retrained_model_finds_full_windows_in_the_store_of_the_old_one(random, tmp_path):
    frame, pipelines = stolen_cards(random), []
    for rows in (frame[:1500], frame):
        model = fraudstream.train(rows, entities=["card", "merchant", "device"], **ROLES)
        model.save(tmp_path / "model.onnx")
        pipelines.append(Pipeline(OnnxModel.load(tmp_path / "model.onnx")))
    old, new = (each.window_plan for each in pipelines)
    assert new.computed and old.tables["risk"] != new.tables["risk"]
    assert old.slots.keys() == new.slots.keys() and old.keep == new.keep

    frame.to_csv(tmp_path / "cards.csv", index=False)
    batch = read_dataset(Source(tmp_path / "cards.csv", model.card.roles)).batch
    earlier, later = batch[:2900], batch[2900:]
    swapped, restored, fresh = (pipelines[at].new_store() for at in (0, 1, 1))
    added = add_labelled(swapped, earlier)
    swapped.read(added)
    swapped.define(new)
    assert not set(new.computed) & set(added.events.values)
    restored.restore(0, added.events)
    frauds = earlier[earlier.labels == 1]
    restored.add_outcomes(frauds, frauds.times + new.label_delay)
    add_labelled(fresh, earlier)
    expected = model.predict(frame).score[2900:]
    for store in (swapped, restored, fresh):
        result = pipelines[1].run(later, store.read(add_labelled(store, later)))
        np.testing.assert_allclose(result.scores, expected, rtol=1e-14)
        assert not result.incomplete.any()


def test_columns_that_say_nothing_are_a_failure_with_the_likely_cause(random):
    frame = shop(random).assign(customer_id=random.integers(0, 50, ROWS))
    with pytest.raises(FraudstreamError, match=r"than chance .* likely cause .*customer_id"):
        fraudstream.train(frame, **ROLES)


def test_a_model_that_only_knows_the_amount_is_reported(random, caplog):
    frame = shop(random)
    frame["fraud"] = (frame.amount > 45).astype(int)
    model = fraudstream.train(frame, **ROLES)
    assert "does not beat ranking by the amount alone" in model.card.training.shortcoming
    assert model.card.training.shortcoming in caplog.text
