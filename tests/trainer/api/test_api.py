"""The Python API gives the results of the commands, on DataFrames and on files."""

import json
import logging
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream import FraudstreamError
from tests.cards import ROLE_FLAGS, payments
from tests.in_process import invoke

ROLES = {"label": "fraud", "time": "paid_at", "amount": "amount", "id": "payment"}
FRAME = payments(3000)


def train(frame=FRAME, **keywords):
    defaults = ROLES | {"entities": ["card", "terminal"], "model": "logistic"}
    return fraudstream.train(frame, **defaults | keywords)


@pytest.fixture(scope="module")
def model():
    return train()


@pytest.fixture(scope="module")
def scores(model):
    return model.predict(FRAME)


def test_a_frame_gives_the_model_the_scores_and_the_report_of_the_commands(cli, model, tmp_path):
    data, out, saved = (tmp_path / name for name in ("data.csv", "out.parquet", "api.onnx"))
    FRAME.to_csv(data, index=False)
    flags = ("--id=payment", "--model=logistic", "--out", tmp_path / "command.onnx")
    cli("train", data, *ROLE_FLAGS, *flags)
    model.save(saved)
    assert saved.read_bytes() == (tmp_path / "command.onnx").read_bytes()

    loaded = fraudstream.load(str(saved))
    invoke("predict", data, "--model", saved, "--out", out, "--reasons", "--keep", "amount")
    for given in (FRAME, data):
        predicted = loaded.predict(given, reasons=True, keep="amount")
        pd.testing.assert_frame_equal(predicted, pd.read_parquet(out))
    printed = json.loads(invoke("evaluate", data, "--model", saved, "--json").stdout)
    assert loaded.evaluate(FRAME).to_dict() == printed


def mixed(column):
    return pd.Series([str(v) if at % 2 else v for at, v in enumerate(column)], dtype=object)


VARIANTS = {
    "nullable": lambda f: f.replace("", None).convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda f: f.astype(object),
    "text": lambda f: f.astype(str),
    "categories": lambda f: f.astype(dict.fromkeys(["card", "channel", "fraud"], "category")),
    "mixed": lambda f: f.assign(**{name: mixed(f[name]) for name in ("amount", "card", "paid_at")}),
    "zone": lambda f: f.assign(paid_at=f.paid_at.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "sparse": lambda f: f.assign(fraud=f.fraud.astype("Sparse[int]")),
    "boolean label": lambda f: f.assign(fraud=f.fraud == 1),
    "roles in the index": lambda f: f.set_index(["payment", "paid_at"]),
    "repeated index": lambda f: f.set_axis(pd.Index(np.arange(len(f)) % 7, name="other")),
    "lists": lambda f: f.assign(extra=[[1, "a"]] * len(f)),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_way_that_pandas_stores_a_value_changes_nothing(model, scores, variant):
    frame = VARIANTS[variant](FRAME)
    before = frame.copy()
    pd.testing.assert_frame_equal(model.predict(frame), scores.set_axis(frame.index))
    assert train(frame).card.version == model.card.version
    pd.testing.assert_frame_equal(frame, before)


def test_shuffled_rows_keep_their_index_and_their_history(model):
    frame = FRAME.drop_duplicates("paid_at")
    shuffled = model.predict(frame.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.sort_index(), model.predict(frame))


def test_columns_may_have_numbers_as_names_and_intervals_as_values():
    frame = pd.DataFrame({0: FRAME.fraud, 1: FRAME.amount, 2: pd.qcut(FRAME.amount, 3)})
    model = fraudstream.train(frame, label=0, amount=1, model="logistic")
    assert [(c.name, c.kind) for c in model.card.features.columns] == [
        ("1", "number"),
        ("2", "category"),
    ]
    assert len(model.predict(frame)) == len(frame)


def test_a_bad_value_is_refused_with_its_position_or_skipped(model, caplog):
    frame = FRAME.astype({"amount": object}).set_axis(FRAME.index + 100)
    frame.loc[104, "amount"] = True
    with pytest.raises(FraudstreamError, match=r"position 4, column amount.*skip_bad_rows=True"):
        model.predict(frame)
    assert model.predict(frame, skip_bad_rows=True).index.equals(frame.index.drop(104))
    assert "Skipped 1 of the rows" in caplog.text


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"label": None}, "with `label`"),
        ({"time": "when"}, r"no column when \(`time`\)"),
        ({"model": "forest"}, "`model` names no model 'forest'"),
        ({"split": "random"}, "`split` is 'random'"),
        ({"policy": "f1", "review_cost": 5}, "`review_cost` and policy='f1'"),
        ({"label_delay": "soon"}, "`label_delay` is 'soon'"),
        ({"label_delay": timedelta(days=90)}, "split='stratified'.*test_fraction=0"),
        ({"frame": FRAME.assign(x=FRAME.fraud)}, r"drop=\['x'\].*keep=\['x'\]"),
        ({"frame": FRAME[:0]}, "the DataFrame is empty"),
    ],
)
def test_errors_name_keywords_and_not_options(keywords, words):
    with pytest.raises(FraudstreamError, match=words) as error:
        train(**keywords)
    assert "--" not in str(error.value)


def test_an_unknown_keyword_and_data_of_another_type_are_type_errors(model):
    with pytest.raises(TypeError, match="'lable'"):
        model.evaluate(FRAME, lable="fraud")
    with pytest.raises(TypeError, match="not ndarray"):
        model.predict(FRAME.to_numpy())


def test_a_threshold_applies_to_one_call_and_a_model_can_be_pickled(model, scores):
    assert model.predict(FRAME, threshold=0).alert.all()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(model)).predict(FRAME), scores)


def test_training_logs_in_place_of_printing_and_names_stay_text(caplog, capsys):
    with caplog.at_level(logging.INFO, "fraudstream"):
        model = train(FRAME.rename(columns={"channel": "<b>\x1b[2J"}))
    assert "Using history" in caplog.text
    assert capsys.readouterr() == ("", "")
    assert "&lt;b&gt;" in model._repr_html_() and "<b>" not in model._repr_html_()
    assert "<b>\\x1b[2J" in repr(model)


def test_importing_is_light_and_predicting_needs_no_training_library():
    code = """
import sys, fraudstream
assert not {"numpy", "pandas", "fraudstream_trainer"} & set(sys.modules)
for name in ("keras", "lightgbm", "onnx", "sklearn", "tensorflow", "jinja2", "matplotlib"):
    sys.modules[name] = None
import pandas
model = fraudstream.load()
frame = pandas.DataFrame(0.5, range(3), [*model.card.inputs]).assign(Class=0)
print(len(model.predict(frame)), model.evaluate(frame).rows, bool(model._repr_html_()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3 3 True\n"
