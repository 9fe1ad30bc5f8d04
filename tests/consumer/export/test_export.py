import json
import math
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fraudstream
from fraudstream.batch.roles import Roles
from fraudstream.batch.time_range import TimeRange
from fraudstream.errors import FraudstreamError
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Events, Outcomes
from fraudstream.features.windows.hashing import hashed, hashed_ids
from fraudstream.features.windows.store import WindowStore
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.mapping.file import load_mapping
from fraudstream.messages.run import replay_headers
from fraudstream_consumer.export import spill
from fraudstream_consumer.export.exporter import Exporter, ExportOptions
from tests.rule_feed import feed, trained
from tests.topics import GENUINE, message

DAY = 86_400
ROLES = Roles(time="paid_at", amount="amount", entities=("card",))


@pytest.fixture
def export(topics, tmp_path):
    def run(card=None, name="out.parquet", **options):
        with closing(Cluster(topics.settings())) as cluster:
            counts = Exporter(cluster, card, ExportOptions(**options)).run(tmp_path / name)
        return (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name), counts

    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topics.outcomes)
    return run


def payment(id, days_ago, now=time.time(), **more):  # noqa: B008
    return message({"id": id, "paid_at": now - days_ago * DAY, "card": "C1", "amount": 5}, **more)


def labels(table):
    return {id: None if pd.isna(label) else label for id, label in table[["id", "Class"]].values}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 12), st.booleans()), max_size=4), st.integers(1, 12))
def test_a_label_is_what_the_feature_store_knows_at_that_time(outcomes, now):
    delay, known_at, frauds = 6, [float(at) for at, _ in outcomes], [fraud for _, fraud in outcomes]
    counts = [Definition(name, "card", window=99) for name in ("known_outcomes", "known_frauds")]
    store = WindowStore(counts, label_delay=delay)
    if outcomes:
        ids = hashed_ids(["a"] * len(outcomes))
        store.add_outcomes(Outcomes(ids, np.array(frauds), np.array(known_at)))
    events = Events(np.array([0.0, now]), hashed_ids(["a", "b"]), {"card": hashed(["c", "c"])})
    ((known, fraud),) = store.read(store.add(events).rows[1:])
    with closing(spill.Spill()) as joined:
        joined.add_transactions([spill.SpilledTransaction("", "a", 0.0, "c", b"", b"")])
        joined.add_outcomes(
            spill.SpilledOutcome("", "a", math.nan, "", label, at, 0.0) for at, label in outcomes
        )
        (row,) = joined.rows({"": now}, spill.LabelSettings(delay, now, True, math.inf))
    assert row.label == (fraud if known else None)


def test_a_live_feed_is_written_once_in_time_order_with_the_labels_that_are_due(topics, export):
    topics.send([payment("young", 1), payment("reported", 2), b"junk", payment("old", 20)])
    topics.send([payment("corrected", 15, zip="01234", km=2.5), payment("old", 20)], partition=1)
    topics.send([payment("test", 9, run="load")], headers=replay_headers("load"))
    topics.send([payment("own run", 10, run="night", nested={"a": 1})], partition=2)
    now = time.time()
    outcomes = [
        {"id": "corrected", "label": 0, "known_at": now - DAY},
        {"id": "corrected", "label": 1, "known_at": now - 9 * DAY},
        {"id": "reported", "label": 1},
        {"id": "young", "label": 0, "known_at": now + DAY},
        {"id": "own run", "label": True, "run": "night"},
    ]
    topics.send(map(message, outcomes), topics.outcomes)
    table, counts = export(roles=ROLES)
    expected = {"old": 0, "corrected": 0, "own run": 1, "reported": 1, "young": None}
    assert list(labels(table).items()) == list(expected.items())
    assert (counts.repeats, counts.unreadable) == (1, 1)
    assert list(table.columns) == ["id", "paid_at", "card", "amount", "zip", "km", "Class"]
    assert (table.zip[1], table.km[1]) == ("01234", 2.5)
    period = TimeRange(str(int(now - 16 * DAY)), str(int(now - 9.5 * DAY)))
    assert list(export(roles=ROLES, period=period)[0].id) == ["corrected", "own run"]
    assert list(export(roles=ROLES, runs=("load",))[0].id) == ["test"]


def test_an_outcome_goes_to_its_own_transaction_when_an_id_is_used_again(topics, export):
    now = time.time()
    topics.send([payment("7", days, now) for days in (30, 20, 10)])
    topics.send([message({"id": "7", "label": 1, "time": now - 20 * DAY})], topics.outcomes)
    assert list(export(roles=ROLES)[0].Class) == [0, 1, 0]


def test_a_feed_without_a_time_or_ids_is_exported_with_no_options(topics, export):
    untimed = {name: value for name, value in GENUINE.items() if name != "Time"}
    topics.send([message(untimed, id="a"), message(untimed)])
    topics.send([message(untimed, id="a")])
    place = f"{topics.transactions}:0:1"
    topics.send([message({"id": place, "label": 1})], topics.outcomes)
    assert labels(export(name="out.csv")[0]) == {"a": None, place: 1}


def test_two_replays_of_a_feed_without_a_time_give_each_transaction_once(topics, export):
    for run in ("first", "second"):
        topics.send([payment("a", 1, run=run)], headers=replay_headers(run))
    topics.send([message({"id": "a", "label": 1, "run": "second"})], topics.outcomes)
    assert list(export()[0].Class) == [1]


def test_a_mapping_is_applied_and_its_other_events_are_skipped(topics, export, tmp_path):
    (path := tmp_path / "feed.toml").write_text(
        'where = "type = \'charge\'"\nroot = "data"\n[fields]\namount = "data.cents / 100"\n'
    )
    data = {"id": "a", "paid_at": "2024-06-01T10:00:00Z", "cents": 1250, "category": "web"}
    topics.send([message({"type": kind, "data": data}) for kind in ("charge", "refund")])
    table, counts = export(trained().card, mapping=load_mapping(path))
    assert (list(table.payment), list(table.amount), counts.unreadable) == (["a"], [12.5], 0)
    with pytest.raises(FraudstreamError, match=r"no message .* can be read.*offset 0"):
        export(trained().card, name="none.csv")
    assert not (tmp_path / "none.csv").exists()


@pytest.mark.parametrize(("wire", "name"), [("json", "live.csv"), ("avro", "live.parquet")])
def test_a_file_that_was_replayed_twice_comes_back_as_it_was(cli, topics, tmp_path, wire, name):
    frame, model, out = feed(600, 3, seconds=90 * DAY), trained(history=True), tmp_path / name
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    model.save(model_file := tmp_path / "model.onnx")
    roles = ["--label=fraud", "--time=paid_at", "--amount=amount", "--id=payment", "--entity=card"]
    for _ in range(2 if wire == "json" else 1):
        sending = ["--speed=max", "--label-delay=7d", f"--format={wire}"]
        cli("replay", data, *roles, *sending, *topics.flags())
    run = cli("export", "--out", out, "--model", model_file, "--json", *topics.flags())
    assert json.loads(run.stdout)["rows"] == len(frame)
    kept = ["fraud", "device", "lat"]
    found, expected = model.predict(out, keep=kept), model.predict(data, keep=kept)
    pd.testing.assert_frame_equal(found, expected)
    assert model.evaluate(out).figures == model.evaluate(data).figures
    keywords = {"label": "fraud", "time": "paid_at", "id": "payment", "entities": "card"}
    keywords["drop"] = ["merchant", "device", "lon"]
    retrained = [fraudstream.train(each, **keywords, model="logistic") for each in (out, data)]
    assert len({(each.card.training.rows, each.card.training.frauds) for each in retrained}) == 1
    assert {*retrained[0].card.features.columns} == {*retrained[1].card.features.columns}
