import json

import pandas as pd
import pytest

import fraudstream
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_producer.synthetic_cards import synthetic_card_rows
from tests.in_process import invoke

ROLES = {"label": "fraud", "time": "paid_at", "amount": "amount", "id": "payment"}


@pytest.fixture(scope="module")
def feed():
    return synthetic_card_rows(8000, fraud_rate=0.05).to_pandas().drop(columns=["lat", "lon"])


@pytest.fixture(scope="module")
def model(feed):
    return fraudstream.train(feed, model="lightgbm", entities=["card"], cards_per_day=3, **ROLES)


def rows_of(feed, block):
    first, last = (pd.Timestamp(each, unit="s") for each in (block.first_time, block.last_time))
    return feed.paid_at.between(first, last), (last - first) / pd.Timedelta(days=1)


def test_the_policy_fills_the_days_reviews_and_counts_a_card_once_a_day(model):
    block = model.card.blocks["validation"]
    assert 2.8 < block.cards_per_day <= 3 < block.alerts_per_day
    assert "at most 3 cards" in model.card.threshold_policy


def test_the_test_blocks_summary_is_what_predict_gives_on_its_dates(model, feed):
    block, figures = model.card.blocks["test"], model.card.metrics["test"]
    within, days = rows_of(feed, block)
    alerts = feed[within & (model.predict(feed).alert == 1)]
    assert within.sum() == figures["transactions"]
    assert block.alerts_per_day == pytest.approx(len(alerts) / days)
    reviews = alerts.groupby(["card", alerts.paid_at.dt.date]).ngroups
    assert block.cards_per_day == pytest.approx(reviews / days)
    low, high = block.intervals["average_precision"]
    assert block.average_precision_of_amount < low < figures["average_precision"] <= high


def test_inspect_and_the_notebook_show_the_same_summary(model, tmp_path):
    model.save(path := tmp_path / "model.onnx")
    block = model.card.blocks["test"]
    expected = [
        "to 2025-04-30",
        "95% interval",
        f"{block.average_precision_of_amount:.3f} by the amount alone",
        f"{block.alerts_per_day:.1f} alerts on {block.cards_per_day:.1f} cards a day",
        f"{next(iter(model.card.training.importances))} (",
    ]
    for shown in (invoke("inspect", path).stdout, repr(model), model._repr_html_()):
        assert [each for each in expected if each not in shown] == []
    stored = json.loads(invoke("inspect", path, "--json").stdout)["blocks"]["test"]
    assert stored["cards_per_day"] == block.cards_per_day


def test_without_a_card_each_alert_is_one_review(feed):
    plain = fraudstream.train(feed, model="logistic", cards_per_day=2, **ROLES)
    block = plain.card.blocks["validation"]
    assert 1.8 < block.alerts_per_day <= 2
    assert block.cards_per_day is None


def test_a_random_sample_or_a_time_without_a_unit_says_nothing_about_a_day(feed):
    steps = feed.assign(paid_at=range(len(feed)))
    for table, split in ((feed, "stratified"), (steps, "time")):
        with pytest.raises(UsageError, match=r"cards_per_day.* needs a split by time"):
            fraudstream.train(table, model="logistic", split=split, cards_per_day=3, **ROLES)
        model = fraudstream.train(table, model="logistic", split=split, **ROLES)
        assert "a day" not in repr(model)


@pytest.mark.parametrize(
    ("cards", "message"), [(0, "more than 0"), (float("nan"), "more than 0"), (0.001, "raise")]
)
def test_a_number_of_cards_that_cannot_be_met_is_refused(feed, cards, message):
    with pytest.raises(FraudstreamError, match=message):
        fraudstream.train(feed, model="logistic", cards_per_day=cards, **ROLES)
