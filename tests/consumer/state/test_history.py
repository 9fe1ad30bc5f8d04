"""A model with history, from `train` to the alerts."""

import io
import json
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import TopicPartition

from fraudstream.features.history.batches import Outcomes
from fraudstream.features.history.store import FeatureStore
from fraudstream.kafka.interface import MessageBatch
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.messages.record import Record
from fraudstream.model.file import shipped_model
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.prediction import predict_file
from fraudstream.tables import Source
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.state.state_topic import topic_name
from fraudstream_trainer.evaluation.evaluate import evaluate_model
from tests.cards import FIRST_CARD, ROLE_FLAGS, payments
from tests.topics import wait_for

ROWS = 6000
TABLE = payments(ROWS)
LOW = "--threshold=0.01"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cards")
    TABLE.to_csv(folder / "payments.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def model(cli, folder):
    out = folder / "model.onnx"
    options = ["--id=payment", "--model=lightgbm", "--train-from=2024-01-20", "--out", out]
    said = cli("train", folder / "payments.csv", *ROLE_FLAGS, *options).stderr
    assert "Using history: 46 features of card, terminal" in said
    return out


@pytest.fixture(scope="module")
def offline(model, folder):
    return predicted(model, TABLE, folder)


def predicted(model, table, folder):
    table.to_csv(folder / "in.csv", index=False)
    predict_file(OnnxModel.load(model), Source(folder / "in.csv"), folder / "out.csv")
    return pd.read_csv(folder / "out.csv", index_col="id").score


def replay(cli, topics, model, *more):
    flags = ["--model", model, "--speed=max", "--run=r", *topics.flags()]
    return cli("replay", model.with_name("payments.csv"), *flags, *more)


def score(cli, topics, model, *more, status=0):
    flags = ["--model", model, LOW, "--until-caught-up", "--group", topics.group, *topics.flags()]
    return cli("score", *flags, *more, status=status)


def assert_alerts_equal(topics, offline):
    alerts = topics.read_json(topics.alerts)
    due = offline[offline >= 0.01]
    assert len(due) > 50
    assert sorted(alert["transaction_id"] for alert in alerts) == sorted(due.index)
    assert max(abs(each["score"] - due[each["transaction_id"]]) for each in alerts) < 1e-6
    return alerts


def test_history_finds_the_frauds_and_the_first_rows_are_only_history(model):
    card = OnnxModel.load(model).card
    assert card.metrics["test"]["average_precision"] > 0.5  # One row in twenty is a fraud.
    learnt_or_tested = card.training.rows + card.metrics["test"]["transactions"]
    times = TABLE.paid_at[TABLE.paid_at >= "2024-01-20"]
    delay = pd.Timedelta(days=7)
    test = times.iloc[len(times) * 4 // 5 :]
    known = times[times + delay <= test.min()]
    validation = known.iloc[len(known) * 3 // 4 :]
    training = known[known + delay <= validation.min()]
    assert learnt_or_tested == len(training) + len(validation) + len(test)
    assert str(FIRST_CARD)[:12].encode() not in model.read_bytes()


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.sampled_from([30, 300, 3000]))
def test_scores_equal_predict_whatever_the_batches(model, offline, seed, largest):
    random, loaded = np.random.default_rng(seed), OnnxModel.load(model, threshold=1.0)
    times = (TABLE.paid_at - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    ledger = FeatureStore(loaded.card.history)
    entities = [TABLE.card.astype(str).tolist(), TABLE.terminal.tolist()]
    known = (times, TABLE.fraud.to_numpy() == 1, times + 7 * 86_400, TABLE.amount.to_numpy())
    ledger.learn(Outcomes([None] * ROWS, TABLE.payment.tolist(), entities, *known))
    values = TABLE.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()
    partitions = TABLE.card.to_numpy() % 3
    order = np.argsort(np.arange(ROWS) + random.integers(2000, size=3)[partitions], kind="stable")
    cuts = random.integers(1, largest, ROWS).cumsum()
    pipeline, scores = MessagePipeline(loaded, store=ledger), np.empty(ROWS)
    for rows in np.split(order, cuts[cuts < ROWS]):
        records = [Record("t", partitions[row], row, 0, b"k", values[row]) for row in rows]
        batch = MessageBatch([each.value for each in records], records.__getitem__, {}, 0)
        scores[rows] = pipeline.process(batch, datetime.now(UTC)).scores
    assert np.abs(scores - offline.to_numpy()).max() < 1e-6


def test_a_label_changes_no_score_before_it_is_known(model, offline, tmp_path):
    later = TABLE.paid_at >= "2024-03-01"
    changed = predicted(model, TABLE.assign(fraud=TABLE.fraud ^ later), tmp_path) != offline
    first = TABLE.paid_at[changed.to_numpy()].min()
    assert pd.Timestamp("2024-03-08") <= first < pd.Timestamp("2024-03-09")


def test_a_file_out_of_time_order_gets_the_same_scores_but_a_pipe_is_refused(
    cli, model, offline, tmp_path
):
    by_card = TABLE.sort_values("card", kind="stable")
    scores = predicted(model, by_card, tmp_path)
    assert scores.index.tolist() == by_card.payment.tolist()
    assert np.abs(scores - offline).max() < 1e-6
    flags = ["-", "--model", model, "--out=-"]
    assert "sort the rows" in cli("predict", *flags, input=by_card.to_csv(), status=1).stderr
    piped = pd.read_csv(io.StringIO(cli("predict", *flags, input=TABLE.to_csv()).stdout))
    assert np.abs(piped.score - offline.to_numpy()).max() < 1e-6


def test_learnt_rows_are_left_out_wherever_the_file_begins(model, tmp_path):
    TABLE[TABLE.paid_at >= "2024-02-15"].to_csv(tmp_path / "later.csv", index=False)
    loaded = OnnxModel.load(model)
    figures = evaluate_model(loaded, Source(tmp_path / "later.csv")).figures
    assert figures["transactions"] == loaded.card.metrics["test"]["transactions"]


def test_a_new_scorer_goes_on_with_the_same_scores(cli, topics, model, offline, client):
    """The first replay also publishes all its outcomes, long before they are known."""
    replay(cli, topics, model, "--limit=4000")
    score(cli, topics, model, "--client", client)
    replay(cli, topics, model, "--start-row=4001", "--format=avro")
    assert "restored the history of 3" in score(cli, topics, model, "--client", client).stderr
    alerts = assert_alerts_equal(topics, offline)
    assert str(FIRST_CARD)[:12] not in json.dumps(alerts)
    named = {reason["input"] for alert in alerts for reason in alert["reasons"]}
    assert {"card amount / usual", "terminal frauds in a row"} & named
    state = topics.read(topic_name(topics.transactions, topics.group))
    assert any(record.value is None for record in state)  # What left the windows is deleted.


def test_a_shuffled_file_that_is_resumed_alerts_as_predict_does(cli, topics, model, tmp_path):
    offline = predicted(model, TABLE.sample(frac=1, random_state=0), tmp_path)
    flags = [tmp_path / "in.csv", "--model", model, "--speed=max", "--run=r", *topics.flags()]
    cli("replay", *flags, "--limit=4000")
    cli("replay", *flags, "--start-row=4001")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline)


def test_retries_for_another_group_stay_out_of_the_history(cli, topics, model, offline):
    replay(cli, topics, model, "--limit=3000")
    for partition in range(3):
        sent = [each for each in topics.read(topics.transactions) if each.partition == partition]
        copies = [each.value for each in sent[-200:]]
        topics.send(copies, partition=partition, headers=[("fraudstream-retry-group", b"other")])
    replay(cli, topics, model, "--start-row=3001")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline)


def test_a_new_deployment_loads_history_and_takes_a_users_own_outcomes(cli, topics, model, offline):
    replay(cli, topics, model, "--limit=4000", "--run=", "--label=none")
    outcomes = [
        {
            "id": row.payment,
            "entities": {"card": row.card, "terminal": row.terminal},
            "amount": row.amount,
            "label": bool(row.fraud),
            "known_at": (row.paid_at + pd.Timedelta(days=7)).isoformat(),
        }
        for row in TABLE.itertuples()
    ]
    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topics.outcomes)
    topics.send([b"junk", *(json.dumps(each).encode() for each in outcomes)], topics.outcomes)
    said = score(cli, topics, model, "--start=latest").stderr
    assert "0 scored, 0 alerts" in said
    assert f"ignored the outcome at topic {topics.outcomes}, partition 0, offset 0" in said
    replay(cli, topics, model, "--start-row=4001", "--run=", "--label=none")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline[4000:])


def test_the_start_holds_for_partitions_whose_scorer_died_before_its_first_commit(
    cli, topics, model
):
    replay(cli, topics, model, "--limit=3000")
    score(cli, topics, model, "--start=latest")
    state = topic_name(topics.transactions, topics.group)
    for key in {record.key for record in topics.read(state) if record.partition == 2}:
        topics.send([None], state, partition=2, key=key)
    with topics.admin() as admin:
        admin.delete_group_offsets(topics.group, [TopicPartition(topics.transactions, 2)])
    assert topics.committed().keys() == {0, 1}
    assert "0 scored, 0 alerts" in score(cli, topics, model, "--start=latest").stderr[-40:]
    assert topics.committed().keys() == {0, 1, 2}


def test_replay_leaves_a_live_feeds_fresh_labels_open(cli, topics, model, tmp_path):
    flags = [tmp_path / "in.csv", "--model", model, "--speed=max", "--run=", *topics.flags()]
    ago = pd.Timestamp.now("UTC").floor("s") - pd.to_timedelta([9, 2, 1], "D")
    TABLE[:3].assign(paid_at=ago, fraud=[0, 0, 1]).to_csv(flags[0], index=False)
    assert "3 rows and 2 outcomes" in cli("replay", *flags).stderr
    assert sorted(each["id"] for each in topics.read_json(topics.outcomes)) == ["p0", "p2"]


def test_what_would_part_cards_from_their_past_stops_the_scorer(cli, spawn, topics, model, folder):
    replay(cli, topics, model, "--limit=300")
    score(cli, topics, model)
    other = folder / "other.onnx"
    cli("train", folder / "payments.csv", *ROLE_FLAGS[:-1], "--model=logistic", "--out", other)
    assert "keeps other history" in score(cli, topics, other, status=1).stderr

    topics.send([b"junk"])
    score(cli, topics, shipped_model())
    assert "a model without history used them" in score(cli, topics, model, status=1).stderr

    live = folder / "live.onnx"
    live.write_bytes(model.read_bytes())
    scorer = spawn("score", "--model", live, "--group", f"{topics.group}-2", *topics.flags())
    wait_for(lambda: topics.committed(group=f"{topics.group}-2"))
    live.write_bytes(other.read_bytes())
    assert any("needs other history" in line for line in scorer.stderr)
    topics.send(
        TABLE[-1:].to_json(orient="records", lines=True, date_format="iso").encode().split(),
        key=None,
    )
    assert any("is not keyed by card" in line for line in scorer.stderr)
    with topics.admin() as admin:
        admin.create_partitions({topics.transactions: 4})
    topics.send([b"junk"])
    assert scorer.wait(60) == 1
    assert "has 4 partitions, but the history" in scorer.stderr.read()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*ROLE_FLAGS, "--label-delay=0"], "must be above 0"),
        ([*ROLE_FLAGS[:3], "--label-delay=1d"], "name the card with --entity"),
        ([*ROLE_FLAGS, "--train-from=soon"], "give a date"),
        ([*ROLE_FLAGS, "--train-from=2030-01-01"], "ends before"),
        (["--label=fraud", "--entity=card"], "--time"),
    ],
)
def test_wrong_history_options_are_named(cli, folder, flags, cause):
    assert cause in cli("train", folder / "payments.csv", *flags, status=2).stderr
