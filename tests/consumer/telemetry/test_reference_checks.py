"""A feed of valid messages that no longer matches the model."""

import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream.batch.batch import Batch
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream_consumer.processing import MessagePipeline, MessageResult
from fraudstream_consumer.telemetry.feed_checks import FeedMonitor
from fraudstream_consumer.telemetry.metrics import feed_problem_gauge
from fraudstream_consumer.telemetry.reference_checks import BLOCK_ROWS
from tests.consumer.test_processing import MODEL, NOW, batch
from tests.topics import FRAUD, GENUINE, message

STORED = Path(__file__).parents[2] / "compatibility" / "release-0.1.0"


def stored_model(name, folder):
    file = folder / f"{name}.onnx"
    file.write_bytes(lzma.decompress((STORED / f"{name}.onnx.xz").read_bytes()))
    return file


@pytest.fixture(scope="module", params=["version 0.1.0", "the default model"])
def model(request, tmp_path_factory):
    file = stored_model("history", tmp_path_factory.mktemp("model"))
    if request.param == "the default model":
        roles = OnnxModel.load(file).card.roles
        fraudstream.train(
            pd.read_csv(STORED / "history.csv.xz"),
            **{
                name: getattr(roles, name) for name in ("label", "time", "amount", "id", "entities")
            },
        ).save(file)
    return OnnxModel.load(file)


@pytest.fixture(scope="module")
def payments():
    return (
        pd.read_csv(STORED / "history.csv.xz", parse_dates=["paid_at"])
        .fillna({"terminal": ""})
        .assign(run="")
    )


def problems_of(model, payments, size=50):
    """What the monitor reports after each batch, starting from an empty history."""
    texts = {name: payments[name].to_numpy(object) for name in ("card", "terminal")}
    times = (payments.paid_at - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    fields = texts | {"paid_at": times, "amount": payments.amount.to_numpy()}
    ids, runs = payments.payment.to_numpy(object), payments.run.to_numpy(object)
    whole = Batch(np.arange(len(payments)), model.card.roles, fields, ids, runs)
    pipeline, monitor, found = Pipeline(model), FeedMonitor("t"), []
    store = pipeline.new_store()
    for start in range(0, len(whole), size):
        rows = whole[start : start + size]
        scored = pipeline.run(rows, store.read(store.add(rows)))
        result = MessageResult(
            scored.inputs, scored.scores, [], {}, transactions=rows, windows=scored.windows
        )
        monitor.observe(batch([b""] * len(rows)), result, 0, model.card)
        found.append(monitor.problems)
    return found


def test_ordinary_replays_into_an_empty_history_are_no_problem(model, payments):
    assert not any(problems_of(model, pd.concat([payments, payments.assign(run="second")])))


def test_entities_that_are_new_only_while_the_history_warms_up_are_no_problem(model, payments):
    start = payments.paid_at[0] + pd.to_timedelta(payments.index, "s")
    all_new = payments.assign(card=payments.payment, terminal=payments.payment, paid_at=start)
    assert not any("unknown-entity" in str(each) for each in problems_of(model, all_new))


def test_an_absent_entity_is_named_until_it_is_back(model, payments):
    terminal = payments.terminal.where(payments.index >= 3 * BLOCK_ROWS, "")
    found = problems_of(model, payments.assign(terminal=terminal))
    assert {name for each in found for name in each} == {"absent-field:terminal"}
    assert "terminal is missing in 100%" in found[20]["absent-field:terminal"]
    assert not found[-1]


@pytest.mark.parametrize("entity", ["card", "terminal"])
def test_an_entity_that_is_never_found_is_named_until_it_is_found(model, payments, entity):
    tokens = payments[entity].where(payments.index >= 2500, payments.payment)
    found = problems_of(model, payments.assign(**{entity: tokens}))
    assert any(f"unknown-entity:{entity}" in each for each in found)
    assert f"unknown-entity:{entity}" not in found[-1]


def test_a_high_alert_rate_must_last_unless_most_transactions_alert():
    monitor, pipeline = FeedMonitor("t"), MessagePipeline(MODEL)

    def fails(frauds):
        polled = batch([message(FRAUD)] * frauds + [message(GENUINE)] * (BLOCK_ROWS - frauds))
        monitor.observe(polled, pipeline.process(polled, NOW), 0, MODEL.card)
        return "alert-rate" in monitor.problems

    assert [fails(100) for _ in range(5)] == [False] * 4 + [True]
    assert [fails(frauds) for frauds in (1, 900, 100, 1)] == [False, True, True, False]


def test_an_absent_column_is_named_and_forgotten_with_its_model(tmp_path):
    model = OnnxModel.load(stored_model("categorical", tmp_path))
    name = next(column.name for column in model.card.fields.columns if column.optional)
    rows = pd.read_csv(STORED / "categorical.csv.xz").sample(
        BLOCK_ROWS, replace=True, random_state=0
    )
    monitor = FeedMonitor("t")
    for frame, failing in ((rows, False), (rows.drop(columns=name), True)):
        polled = batch(frame.to_json(orient="records", lines=True).encode().splitlines())
        monitor.observe(polled, MessagePipeline(model).process(polled, NOW), 0, model.card)
        assert (f"absent-field:{name}" in monitor.problems) == failing
    polled = batch([message(GENUINE)])
    monitor.observe(polled, MessagePipeline(MODEL).process(polled, NOW), 0, MODEL.card)
    assert not monitor.problems


def test_the_metric_has_the_field_in_a_label():
    samples = feed_problem_gauge(["absent-field:a:b"]).samples
    assert [(sample.labels, sample.value) for sample in samples] == [
        ({"check": "refused"}, 0),
        ({"check": "absent-field", "field": "a:b"}, 1),
    ]
