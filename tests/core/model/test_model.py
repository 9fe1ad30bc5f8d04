import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.card import FORMAT_VERSION
from fraudstream.model.file import (
    BLANK_VERSION,
    CARD_KEY,
    MAX_MODEL_BYTES,
    open_session,
    shipped_model,
    stamp_version,
)
from fraudstream.model.scoring import OnnxModel
from tests.batches import run_pipeline

SHIPPED = shipped_model().read_bytes()
INPUTS = np.random.default_rng(0).normal(0, 4, (2000, 29)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return OnnxModel.load()


def with_card(**changes):
    """The shipped file with another card, and a version that matches."""
    proto = onnx.load_from_string(SHIPPED)
    entry = next(each for each in proto.metadata_props if each.key == CARD_KEY)
    card = json.loads(entry.value) | {"version": BLANK_VERSION} | changes
    entry.value = json.dumps(card, separators=(",", ":"))
    return stamp_version(proto.SerializeToString())


def without_card():
    proto = onnx.load_from_string(SHIPPED)
    del proto.metadata_props[:]
    return proto.SerializeToString()


def with_one_input():
    reference = OnnxModel.load().card.reference.model_dump()
    reference["inputs"] = {"V1": reference["inputs"]["V1"]}
    return with_card(inputs=["V1"], reference=reference)


def test_the_shipped_model_runs_in_plain_onnxruntime(model):
    session = onnxruntime.InferenceSession(shipped_model())
    (only_input,) = session.get_inputs()
    assert (only_input.type, only_input.shape) == ("tensor(float)", ["batch", 29])
    assert session.run(None, {"inputs": INPUTS})[0] == pytest.approx(model.score(INPUTS), abs=1e-6)
    assert model.card.inputs == ULB_INPUTS
    assert model.card.training.rows == 227_845


@given(st.integers(0, 1999), st.integers(0, 300))
def test_a_score_does_not_depend_on_its_batch(model, start, size):
    batch = slice(start, start + size)
    np.testing.assert_allclose(model.score(INPUTS[batch]), model.score(INPUTS)[batch], 0, 1e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_gets_no_score_and_no_alert(value):
    inputs = INPUTS[:3].copy()
    inputs[1, 5] = value
    verdicts = run_pipeline(OnnxModel.load(threshold=0), inputs)
    assert np.isnan(verdicts.scores).tolist() == [False, True, False]
    assert verdicts.alerts.tolist() == [True, False, True]


def test_a_score_at_a_given_threshold_alerts(model):
    tenth_highest = float(np.sort(model.score(INPUTS))[-10])
    verdicts = run_pipeline(OnnxModel.load(threshold=tenth_highest), INPUTS)
    assert verdicts.alerts.sum() == 10
    assert (verdicts.decisions.thresholds == tenth_highest).all()


@pytest.mark.parametrize("threshold", [-0.1, 1.1, float("nan")])
def test_a_threshold_that_is_no_probability_is_a_wrong_call(threshold):
    with pytest.raises(UsageError, match="from 0 to 1"):
        OnnxModel.load(threshold=threshold)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "damaged, cut short"),
        (lambda: b"Time,V1\n0,1\n", "damaged, cut short"),
        (lambda: SHIPPED[:-100], "damaged, cut short"),
        (without_card, "no fraudstream card"),
        (lambda: with_card(format_version=FORMAT_VERSION + 1, inputs=None), "upgrade fraudstream"),
        (lambda: with_card(format_version="one"), "damaged card"),
        (lambda: with_card(threshold=7), r"damaged card \(threshold"),
        (lambda: with_card(inputs=["V1"]), "damaged card"),
        (with_one_input, "does not fit its card"),
    ],
)
def test_an_unusable_file_is_refused_in_one_line(tmp_path, capfd, content, cause):
    path = tmp_path / "bad.onnx"
    path.write_bytes(content())
    with pytest.raises(FraudstreamError, match=rf"^model .*bad\.onnx .*{cause}.*\Z"):
        OnnxModel.load(path)
    assert capfd.readouterr() == ("", "")


@given(st.integers(0, 60_000) | st.integers(0, len(SHIPPED) - 1), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(position, bit):
    content = bytearray(SHIPPED)
    content[position] ^= 1 << bit
    with pytest.raises(FraudstreamError):
        OnnxModel(bytes(content), "flipped.onnx")


def test_a_missing_file_a_folder_and_an_oversized_file_are_refused(tmp_path):
    with pytest.raises(FraudstreamError, match="No such file"):
        OnnxModel.load(tmp_path / "absent.onnx")
    with pytest.raises(FraudstreamError, match="is not a file"):
        OnnxModel.load(tmp_path)
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(FraudstreamError, match="over the limit of 512 MiB"):
        OnnxModel.load(tmp_path / "huge.onnx")


@pytest.mark.parametrize("absolute", [False, True])
def test_weights_kept_in_another_file_are_not_read(tmp_path, monkeypatch, absolute):
    monkeypatch.chdir(tmp_path)
    proto = onnx.load_from_string(SHIPPED)
    onnx.save(proto, "split.onnx", save_as_external_data=True, location="weights.bin")
    onnxruntime.InferenceSession("split.onnx")  # it is a sound model to anyone who allows this
    for weight in proto.graph.initializer:
        for entry in weight.external_data:
            if absolute and entry.key == "location":
                entry.value = str(tmp_path / "weights.bin")
    with pytest.raises(Exception, match=r"weights\.bin|[Ee]xternal"):
        open_session(proto.SerializeToString())


def test_loading_and_evaluating_import_no_training_library():
    code = (
        "import sys, fraudstream_trainer.evaluation.evaluate as e; e.OnnxModel.load();"
        "print({'keras', 'onnx', 'pandas', 'scipy', 'sklearn', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
