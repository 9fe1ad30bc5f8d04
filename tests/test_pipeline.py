"""The whole product, through its commands."""

import csv
import json
import socket

import pytest

from fraudstream.model.file import shipped_model
from fraudstream.model.scoring import OnnxModel
from fraudstream_console.cli import COMMANDS
from fraudstream_console.demo import scenario
from fraudstream_producer.synthetic import write_synthetic


@pytest.fixture(scope="module", params=["synthetic", "real"])
def predicted(request, cli, tmp_path_factory):
    """A file, its number of rows, and the score of each alert that `predict` raises on it."""
    folder = tmp_path_factory.mktemp("pipeline")
    if request.param == "real":
        path = request.getfixturevalue("real_data") / "creditcard.csv.gz"
    else:
        path = folder / "synthetic.csv"
        write_synthetic(path, 5000, fraud_rate=0.02)
    cli("predict", path, "--out", folder / "scores.csv")
    with (folder / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    return path, len(rows), {row["id"]: float(row["score"]) for row in rows if row["alert"] == "1"}


def test_the_alerts_on_the_topic_are_exactly_those_of_predict(predicted, topics, client, cli):
    path, rows, expected = predicted
    flags = topics.flags(client=client)
    cli("replay", path, "--speed", "max", *flags)
    scored = cli("score", "--until-caught-up", "--json", "--group", topics.group, *flags)
    alerts = topics.read_json(topics.alerts)
    assert json.loads(scored.stdout)["transactions"] == rows
    assert len(alerts) == len(expected) > 50
    assert {a["transaction_id"]: a["score"] for a in alerts} == pytest.approx(expected, abs=1e-6)


def test_the_demo_says_that_its_feed_is_synthetic_and_sums_up(cli):
    result = cli("demo", "--seconds", 2, "--json")
    summary = json.loads(result.stdout)
    tested = OnnxModel.load(scenario.MODEL).card.metrics["test"]
    assert (summary["transactions"], summary["synthetic"]) == (tested["transactions"], True)
    assert summary["frauds_caught"] >= tested["frauds_caught"]  # The rules may catch more.
    assert summary["dead_letters"] == summary["learnt_rows_left_out"] == 0
    assert summary["frauds_caught"] > summary["frauds_missed"]
    for shown in ("block:card-testing", "review:impossible-travel", "(typical "):
        assert shown in result.stderr
    assert summary["alerts"] == summary["frauds_caught"] + summary["false_alerts"] > 0
    assert "synthetic" in result.stderr
    assert "data fetch" in result.stderr


def test_the_demo_gives_a_named_model_the_ulb_columns(cli):
    summary = json.loads(cli("demo", "--model", shipped_model(), "--seconds", 1, "--json").stdout)
    assert (summary["transactions"], summary["synthetic"]) == (5000, True)
    assert summary["frauds_caught"] > 0


def test_the_demo_judges_only_rows_that_the_model_did_not_learn_from(cli, real_data):
    path = real_data / "creditcard.csv.gz"
    summary = json.loads(cli("demo", path, "--seconds", 1, "--json").stdout)
    offline = json.loads(cli("evaluate", path, "--json").stdout)
    assert (summary["transactions"], summary["learnt_rows_left_out"]) == (284_807, 227_845)
    assert summary["frauds_caught"] + summary["frauds_missed"] == 75
    assert summary["frauds_caught"] == offline["frauds_caught"]


@pytest.fixture
def workplace(tmp_path):
    write_synthetic(tmp_path / "good.csv", 10)
    (tmp_path / "narrow.csv").write_text("Time,V1,Amount,Class\n0,1,2,0\n")
    (tmp_path / "damaged.onnx").write_bytes(shipped_model().read_bytes()[:5000])
    return tmp_path


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("score", "cannot reach Kafka at 127.0.0.1"),
        ("alerts", "cannot reach Kafka at 127.0.0.1"),
        ("replay good.csv --speed max", "cannot reach Kafka at 127.0.0.1"),
        ("score --model absent.onnx", "absent.onnx"),
        ("score --model damaged.onnx", "damaged.onnx"),
        ("replay absent.csv", "absent.csv"),
        ("demo absent.csv", "absent.csv"),
        ("demo narrow.csv", "V2"),
        ("predict narrow.csv --out scores.csv", "V2"),
    ],
)
def test_a_failure_is_one_line_that_names_its_cause(cli, workplace, monkeypatch, call, cause):
    with socket.socket() as closed:  # Ours, and nothing listens on it.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("FRAUDSTREAM_BOOTSTRAP", f"127.0.0.1:{closed.getsockname()[1]}")
        result = cli(*call.split(), cwd=workplace, status=1)
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert result.stdout == ""


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_an_example(cli, command):
    assert f"fraudstream {command}" in cli(command, "--help").stdout.partition("Example")[2]
