"""The higher threshold of rows whose windows are not yet full."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fraudstream
from fraudstream.batch.batch import Batch
from fraudstream.features.offline import add_labelled
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.decisions import CLEAR_FRAUD, decide, while_filling
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.pipeline.prediction import predict_file
from fraudstream.pipeline.tables import open_for
from fraudstream.tables import Source

ROWS, CARDS, DAYS = 6000, 100, 120
shares = st.floats(0, 1)


@given(score=shares, threshold=shares, filled=st.floats(max_value=1, allow_nan=False))
def test_only_an_unclear_alert_without_its_history_is_held_back(score, threshold, filled):
    scores = np.array([score])
    usual = decide(scores, None, threshold, None)
    found = while_filling(usual, scores, np.array([filled]))
    assert found.alerts[0] == (score >= found.thresholds[0])
    assert found.alerts.sum() + found.held_back.sum() == usual.alerts.sum()
    assert not (found.held_back[0] and (filled == 1 or score >= CLEAR_FRAUD))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model of synthetic payments, in which a card's first payment is often a fraud."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("warming")
    seconds = np.sort(random.integers(0, DAYS * 86400, ROWS))
    is_new, is_huge = random.random(ROWS) < 0.1, random.random(ROWS) < 0.03
    cards = np.where(is_new, CARDS + np.arange(ROWS), random.integers(CARDS, size=ROWS))
    frame = pd.DataFrame(
        {
            "paid_at": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
            "card": [f"c{card}" for card in cards],
            "amount": (random.uniform(10, 50, ROWS) * np.where(is_huge, 100, 1)).round(2),
            "fraud": (is_huge | (is_new & (random.random(ROWS) < 0.5))).astype(int),
        }
    )
    roles = {"label": "fraud", "time": "paid_at", "amount": "amount", "entities": ["card"]}
    fraudstream.train(frame[:-1000], **roles).save(folder / "model.onnx")
    frame[-1000:].to_parquet(folder / "later.parquet")
    frame[:-1000].to_parquet(folder / "past.parquet")
    return folder


def test_empty_windows_raise_no_flood_and_still_catch_clear_frauds(files, caplog):
    model, later = OnnxModel.load(files / "model.onnx"), Source(files / "later.parquet")
    cold = predict_file(model, later, files / "cold.parquet")
    warm = predict_file(
        model, later, files / "warm.parquet", history=Source(files / "past.parquet")
    )
    assert warm.held_back == 0
    assert cold.alerts <= warm.alerts < cold.alerts + cold.held_back
    assert f"{cold.held_back} alerts were held back" in caplog.text
    scores, rows = pd.read_parquet(files / "cold.parquet"), pd.read_parquet(later.path)
    is_huge = (rows.amount >= 1000).to_numpy()
    assert is_huge[:50].any() and scores.alert[is_huge].all()
    assert cold.held_back == ((scores.score >= model.card.threshold) & (scores.alert == 0)).sum()


def test_the_thresholds_do_not_depend_on_the_batches(files):
    pipeline = Pipeline(OnnxModel.load(files / "model.onnx"))
    with open_for(pipeline.model.card, Source(files / "later.parquet")) as table:
        rows = Batch.concatenate(list(table))[:200]

    def thresholds(size):
        store, parts = pipeline.new_store(), (rows[at : at + size] for at in range(0, 200, size))
        results = (pipeline.run(part, store.read(add_labelled(store, part))) for part in parts)
        return np.concatenate([result.decisions.thresholds for result in results]).tolist()

    assert thresholds(7) == thresholds(200)
    assert thresholds(200)[0] > thresholds(200)[-1] > pipeline.model.card.threshold
