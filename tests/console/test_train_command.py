import json
import os

import numpy as np
import pytest

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.model.scoring import OnnxModel
from tests.in_process import invoke
from tests.trainer import made_up


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("train") / "history.csv"
    made_up.write_csv(path, 3000)
    return path


@pytest.fixture(scope="module")
def first_run(cli, data):
    return cli("train", data, "--model", "resnet", "--seed", 3, "--json", cwd=data.parent)


def test_training_writes_a_useful_model_and_says_only_how_to_stream_it(data, first_run):
    assert first_run.stderr == (
        "Wrote models/resnet.onnx. Stream it with: fraudstream score --model models/resnet.onnx\n"
    )
    result = json.loads(first_run.stdout)
    path = data.parent / result["out"]
    card = OnnxModel.load(path).card
    assert (card.version, card.inputs) == (result["version"], ULB_INPUTS)
    assert card.metrics["test"]["average_precision"] > 0.5
    assert data.name.encode() not in path.read_bytes()


def test_evaluating_on_the_training_file_gives_the_figures_of_the_test_block(data, first_run):
    held_out = json.loads(first_run.stdout)["metrics"]["test"]
    model = data.parent / "models/resnet.onnx"
    result = json.loads(invoke("evaluate", data, "--model", model, "--json").stdout)
    assert {name: result[name] for name in held_out} == pytest.approx(held_out)


def test_the_same_seed_gives_the_same_bytes(cli, data, first_run, tmp_path):
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    cli(
        "train",
        data,
        "--model",
        "resnet",
        "--seed",
        3,
        "--out",
        tmp_path / "again.onnx",
        env=environment,
    )
    first = data.parent / "models/resnet.onnx"
    assert (tmp_path / "again.onnx").read_bytes() == first.read_bytes()


def test_another_layout_without_times_is_split_at_random_with_a_notice(tmp_path):
    random = np.random.default_rng(0)
    lines = [
        f"{random.normal(5000 + 3000 * fraud, 500)},1,shop {row % 3},{fraud}"
        for row, fraud in enumerate([0] * 500 + [1] * 100)
    ]
    (tmp_path / "own.csv").write_text("\n".join(["price,constant,shop,bad", *lines, ""]))
    flags = ("--model", "logistic", "--label", "bad", "--test-fraction", 0)
    run = invoke("train", "own.csv", *flags, cwd=tmp_path)
    assert "no time column, so the split is stratified" in run.stderr
    assert "Using categories: shop (3)" in run.stderr and "Left out constant" in run.stderr
    card = OnnxModel.load(tmp_path / "models/logistic.onnx").card
    assert (set(card.features.names), card.roles.label) == ({"price", "shop"}, "bad")
    assert list(card.metrics) == ["validation"]


def test_too_few_frauds_are_refused_and_no_file_is_left(cli, tmp_path):
    made_up.write_csv(tmp_path / "few.csv", 300, fraud_rate=0.01)
    (line,) = cli("train", "few.csv", cwd=tmp_path, status=1).stderr.splitlines()
    assert "training needs at least 10" in line
    assert [path.name for path in tmp_path.iterdir()] == ["few.csv"]


def test_a_file_without_labels_is_refused(data):
    assert "with --label" in invoke("train", data, "--label", "none", status=1).stderr


def test_the_data_file_is_never_overwritten(data):
    assert "the data file itself" in invoke("train", data, "--out", data, status=2).stderr
