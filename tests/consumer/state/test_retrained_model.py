"""A retrained model has other features and other lookup tables, and goes on in the same group."""

import numpy as np
import pandas as pd

import fraudstream
from tests.consumer.state.feeds import (
    assert_alerts_equal,
    catch_up,
    messages,
    predicted,
    send_anywhere,
)
from tests.shop import ROLES, stolen_cards


def test_a_retrained_model_starts_with_full_windows(topics, tmp_path):
    frame = stolen_cards(np.random.default_rng(0))
    frame["payment"] = [f"p{row}" for row in frame.index]
    expected = []
    for learnt, rows in ((1500, slice(2500)), (2500, slice(2500, None))):
        model = fraudstream.train(frame[:learnt], id="payment", entities=["card"], **ROLES)
        assert "risk" in model.card.derived.tables
        model.save(tmp_path / "model.onnx")
        whole = predicted(tmp_path / "model.onnx", frame.drop(columns="fraud"), tmp_path)
        expected.append(whole[rows])
        send_anywhere(topics, messages(frame[rows]))
        catch_up(topics, tmp_path / "model.onnx")
    assert_alerts_equal(topics, pd.concat(expected))
