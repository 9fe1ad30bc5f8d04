import re

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.reasons import Explainer
from fraudstream.tables import Source
from fraudstream_producer.synthetic import write_synthetic
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.training import train_model
from tests.batches import run_pipeline


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    path = tmp_path_factory.mktemp("reasons") / "synthetic.parquet"
    write_synthetic(path, 4000, fraud_rate=0.1)
    return split_dataset(read_dataset(Source(path)), 0.2, 0)


@pytest.mark.parametrize("kind", ["shipped", "tree", "knn", "lightgbm"])
def test_making_the_reasons_typical_lowers_the_score_more_than_other_inputs(split, kind):
    model = (
        OnnxModel.load()
        if kind == "shipped"
        else OnnxModel(train_model(split, kind, 0).content, kind)
    )
    names, random = model.card.inputs, np.random.default_rng(0)
    inputs = split.test.inputs[run_pipeline(model, split.test.inputs).alerts]
    explained = Explainer(model).reasons(
        inputs, [dict(zip(names, row, strict=True)) for row in inputs.tolist()]
    )
    assert len(inputs) > 20
    assert {len(reasons) for reasons in explained} <= {1, 2, 3}
    for reason in (each for reasons in explained for each in reasons):
        assert reason.contribution > 0
        assert reason.typical == pytest.approx(model.typical[names.index(reason.input)])
    named = np.array([np.isin(names, [each.input for each in reasons]) for reasons in explained])

    def log_score(made_typical):
        return np.log(model.score(np.where(made_typical, model.typical, inputs)))

    for _ in range(10):
        draws = np.where(named, 1, random.random(named.shape))
        others = draws.argsort().argsort() < named.sum(axis=1, keepdims=True)
        assert (log_score(named) <= log_score(others) + 1e-9).mean() > 0.95
        assert log_score(named).mean() < log_score(others).mean()


@pytest.fixture(scope="module")
def payments():
    """Each column has values that make a fraud more likely."""
    random, rows = np.random.default_rng(0), 4000
    frame = pd.DataFrame(
        {
            "at": pd.date_range("2025-01-01", periods=rows, freq="37min"),
            "amount": random.choice([10.0, 20.0, 500.0], rows, p=[0.3, 0.5, 0.2]),
            "channel": random.choice(["shop", "phone"], rows, p=[0.8, 0.2]),
            "abroad": random.random(rows) < 0.2,
            "voucher": np.where(random.random(rows) < 0.2, random.uniform(5, 6, rows), np.nan),
        }
    )
    signs = [frame.amount > 99, frame.channel == "phone", frame.abroad, frame.voucher.notna()]
    log_odds = 2 * np.sum(signs, axis=0) - 5 + (frame["at"].dt.hour < 12)
    return frame.assign(fraud=random.logistic(size=rows) < log_odds)


def test_a_row_that_does_not_alert_has_reasons_with_typical_values_on_request(payments):
    model = fraudstream.train(payments, model="logistic", label="fraud", time="at", amount="amount")
    typical = {"at": "2025-06-05 11:30", "amount": 20.0, "channel": "shop", "abroad": False}
    changes = {
        r"^$": {},
        r"^amount=500 \(\+\d\.\d\d, typical 20\)$": {"amount": 500.0},
        r"^channel=phone \(\+\d\.\d\d, typical shop\)$": {"channel": "phone"},
        r"^abroad=True \(\+\d\.\d\d, typical False\)$": {"abroad": True},
        r"^voucher=5.5 \(\+\d\.\d\d, typical missing\)$": {"voucher": 5.5},
        r"^at=2025-06-05T01:00:00Z .* typical Thursday 11:00 UTC\)$": {"at": "2025-06-05 01:00"},
    }
    rows = pd.DataFrame([typical | change for change in changes.values()])
    assert set(model.predict(rows, reasons=True, threshold=1).reasons) == {""}
    explained = model.predict(rows, all_reasons=True, threshold=1).reasons
    for pattern, text in zip(changes, explained, strict=True):
        assert re.search(pattern, text), text


def test_a_column_that_the_model_ranks_last_is_found_when_it_is_the_only_reason():
    model = OnnxModel.load()
    names = model.card.inputs
    ranking = {name: 0.0 if name == "V14" else 0.01 for name in names}
    training = model.card.training.model_copy(update={"importances": ranking})
    model.card = model.card.model_copy(update={"training": training})
    row = model.typical + np.float32(1e-3)
    row[names.index("V14")] = -12
    (reasons,) = Explainer(model).reasons(row[None], [dict(zip(names, row.tolist(), strict=True))])
    assert reasons[0].input == "V14"
