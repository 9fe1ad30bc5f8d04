import json
import shlex

import pytest
from click.testing import CliRunner

from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_console.commands.compare import compare
from fraudstream_trainer.evaluation.evaluate import evaluate_model
from tests.in_process import invoke
from tests.trainer import made_up


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "history.csv"
    made_up.write_csv(path, 2000)
    return path


FEW_INPUTS = ("--drop", ",".join(f"V{number}" for number in range(4, 29)))


def test_the_leaderboard_shows_a_failure_and_ends_with_how_to_stream_the_winner(
    cli, data, tmp_path
):
    (tmp_path / "my models/tree.onnx").mkdir(parents=True)
    options = ("--out", "my models", "--models", "tree,gaussian,logistic", *FEW_INPUTS)
    run = cli("compare", data, *options, cwd=tmp_path)
    blocks, _, first, second, last = (line.split() for line in run.stdout.splitlines())
    assert blocks[:2] == ["validation", "test"]
    assert float(first[1]) >= float(second[1])
    assert last == ["tree", "failed"]
    assert "tree failed: cannot write my models/tree.onnx" in run.stderr
    verdict, _, command = run.stderr.splitlines()[-1].partition(": ")
    assert verdict.startswith(f"{first[0]} won on validation")
    assert OnnxModel.load(tmp_path / shlex.split(command)[-1]).card.name == first[0]


def test_json_gives_the_test_figures_that_evaluate_finds_under_a_least_cost_policy(
    data, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.csv").write_text(data.read_text() + "1,2\n")
    options = ("--models", "logistic", "--review-cost", "8", "--skip-bad-rows", *FEW_INPUTS)
    call = ["own.csv", "--out", "out", "--json", *options]
    result = json.loads(CliRunner().invoke(compare, call, catch_exceptions=False).stdout)
    (entry,) = result["models"]
    evaluated = evaluate_model(OnnxModel.load(tmp_path / entry["out"]), Source(data)).figures
    for name in ("alerts", "amount_caught", "average_precision"):
        assert entry["test"][name] == pytest.approx(evaluated[name])
    low, high = entry["test"]["intervals"]["average_precision"]
    assert low < evaluated["average_precision"] < high
    report = (tmp_path / result["report"]).read_text(encoding="utf-8")
    assert "an alert costs 8 to review" in report
    assert "<b>1</b>row left out" in report


def test_an_unknown_model_is_refused_before_anything_is_written(data, tmp_path):
    run = invoke("compare", data, "--out", tmp_path / "out", "--models", "tree,forest", status=2)
    assert "no model 'forest': choose from" in run.stderr
    assert not (tmp_path / "out").exists()


def test_a_file_is_refused_as_the_folder(data):
    assert "name a folder" in invoke("compare", data, "--out", data, status=2).stderr
