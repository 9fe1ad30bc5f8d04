import csv
import json
from datetime import UTC, datetime

import click
import numpy as np
import pytest

from fraudstream.errors import UsageError
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream.reports.descriptions import card_fields
from fraudstream_console.options.training import training_options
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_trainer.evaluation.thresholds import AlertBudget, BestF, LeastCost, PrecisionFloor
from tests.in_process import invoke
from tests.trainer import made_up


def options_of(flags):
    command = click.command("train")(training_options(lambda training: training))
    return command(flags.split(), standalone_mode=False)


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("flags", "policy"),
    [
        ("", BestF(2)),
        ("--policy f1", BestF(1)),
        ("--min-precision 0.9", PrecisionFloor(0.9)),
        ("--alert-budget 20", AlertBudget(20)),
        ("--policy cost --review-cost 5", LeastCost(5)),
    ],
)
def test_flags_name_their_policy(flags, policy):
    assert options_of(flags).policy == policy


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--policy budget", "give it with --alert-budget"),
        ("--policy f1 --review-cost 5", "--review-cost and --policy f1"),
        ("--min-precision 0.9 --alert-budget 5", "give only one"),
    ],
)
def test_flags_that_name_no_single_policy_are_a_wrong_call(flags, words):
    with pytest.raises(UsageError, match=words):
        options_of(flags)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("decisions") / "history.csv"
    made_up.write_csv(path, 2000)
    return path


@pytest.fixture(scope="module")
def by_cost(data):
    out = data.with_name("cost.onnx")
    invoke("train", data, "--model", "logistic", "--review-cost", 5, "--out", out)
    return out


def test_predict_evaluate_the_card_and_the_stream_agree_on_least_cost(data, by_cost, tmp_path):
    invoke("predict", data, "--model", by_cost, "--out", tmp_path / "scores.csv")
    rows = [{name: float(cell) for name, cell in row.items()} for row in read(data)]
    amounts = np.array([row["Amount"] for row in rows])
    _, scores, alerts = np.loadtxt(tmp_path / "scores.csv", delimiter=",", skiprows=1).T
    assert np.array_equal(alerts, scores * amounts > 5)

    model = OnnxModel.load(by_cost)
    values = [json.dumps(row).encode() for row in rows]
    batch = MessageBatch(values, lambda at: Record("t", 0, int(at), 0, None, values[at]), {}, 1)
    streamed = MessagePipeline(model).process(batch, datetime.now(UTC)).alerts
    assert [alert.source.offset for alert in streamed] == np.flatnonzero(alerts).tolist()
    assert [alert.threshold for alert in streamed] == pytest.approx(5 / amounts[alerts == 1])

    evaluated = json.loads(invoke("evaluate", data, "--model", by_cost, "--json").stdout)
    assert evaluated["alerts"] == model.card.metrics["test"]["alerts"] == alerts[1600:].sum() > 0


def test_a_given_threshold_overrides_least_cost(data, by_cost):
    run = invoke("evaluate", data, "--model", by_cost, "--threshold", 0, "--json")
    result = json.loads(run.stdout)
    assert (result["alerts"], result["review_cost"]) == (400, None)


def test_the_card_shows_the_rule_and_the_notes(by_cost):
    card = OnnxModel.load(by_cost).card
    training = card.training.model_copy(update={"notes": ("learnt a sample", "refitted")})
    fields = card_fields(card.model_copy(update={"training": training}))
    assert fields["threshold"].startswith("5 / amount")
    assert fields["notes"] == "learnt a sample; refitted"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--review-cost 5 --amount none", "name its column with --amount"),
        ("--split time --time none", "no time column to split by"),
    ],
)
def test_a_plan_that_lacks_its_column_is_refused(data, flags, words):
    assert words in invoke("train", data, *flags.split(), cwd=data.parent, status=2).stderr


def test_a_file_that_ends_in_frauds_is_refused_by_time_and_trains_stratified(real_data, tmp_path):
    data, out = real_data / "as-saved/paysim-saved-by-excel.csv", tmp_path / "paysim.onnx"
    train = ("train", data, "--model", "logistic", "--label", "isFraud", "--time", "step")
    refusal = invoke(*train, "--out", out, status=1).stderr
    assert "frauds and 0 genuine" in refusal
    assert "--split stratified" in refusal

    card = json.loads(invoke(*train, "--out", out, "--split", "stratified", "--json").stdout)
    result = json.loads(invoke("evaluate", data, "--model", out, "--json").stdout)
    held_out = card["metrics"]["test"]
    assert result["learnt_rows_left_out"] == card["training"]["rows"]
    assert {name: result[name] for name in held_out} == pytest.approx(held_out)
