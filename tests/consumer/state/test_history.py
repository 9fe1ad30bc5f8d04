"""A model with history, from `train` to the alerts."""

import io
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from kafka import TopicPartition

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.model.file import shipped_model
from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_consumer.state.state_topic import topic_name
from fraudstream_trainer.evaluation.evaluate import evaluate_model
from tests.cards import FIRST_CARD, ROLE_FLAGS
from tests.consumer.state.feeds import TABLE, THRESHOLD, assert_alerts_equal, predicted
from tests.in_process import invoke
from tests.topics import wait_for

LOW = f"--threshold={THRESHOLD}"


def replay(topics, model, *more):
    flags = ["--model", model, "--speed=max", "--run=r", *topics.flags()]
    return invoke("replay", model.with_name("payments.csv"), *flags, *more)


def score(cli, topics, model, *more, status=0):
    flags = ["--model", model, LOW, "--until-caught-up", "--group", topics.group, *topics.flags()]
    return cli("score", *flags, *more, status=status)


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


def test_a_label_changes_no_score_before_it_is_known(model, offline, tmp_path):
    later = TABLE.paid_at >= "2024-03-01"
    flipped = predicted(model, TABLE.assign(fraud=TABLE.fraud ^ later), tmp_path)
    changed = flipped.score != offline.score
    first = TABLE.paid_at[changed.to_numpy()].min()
    assert pd.Timestamp("2024-03-08") <= first < pd.Timestamp("2024-03-09")


def test_a_file_out_of_time_order_gets_the_same_scores_but_a_pipe_is_refused(
    cli, model, offline, tmp_path
):
    by_card = TABLE.sort_values("card", kind="stable")
    scores = predicted(model, by_card, tmp_path).score
    assert scores.index.tolist() == by_card.payment.tolist()
    assert np.abs(scores - offline.score).max() < 1e-6
    flags = ["-", "--model", model, "--out=-"]
    assert "sort the rows" in cli("predict", *flags, input=by_card.to_csv(), status=1).stderr
    piped = pd.read_csv(io.StringIO(cli("predict", *flags, input=TABLE.to_csv()).stdout))
    assert np.abs(piped.score - offline.score.to_numpy()).max() < 1e-6


def test_learnt_rows_are_left_out_wherever_the_file_begins(model, tmp_path):
    TABLE[TABLE.paid_at >= "2024-02-15"].to_csv(tmp_path / "later.csv", index=False)
    loaded = OnnxModel.load(model)
    figures = evaluate_model(loaded, Source(tmp_path / "later.csv")).figures
    assert figures["transactions"] == loaded.card.metrics["test"]["transactions"]


def test_a_new_scorer_goes_on_with_the_same_scores(cli, topics, model, offline, client):
    """The first replay also publishes all its outcomes, long before they are known."""
    replay(topics, model, "--limit=4000")
    score(cli, topics, model, "--client", client)
    replay(topics, model, "--start-row=4001", "--format=avro")
    assert "restored the history of" in score(cli, topics, model, "--client", client).stderr
    alerts = assert_alerts_equal(topics, offline)
    assert str(FIRST_CARD)[:12] not in json.dumps(alerts)
    named = {reason["input"] for alert in alerts for reason in alert["reasons"]}
    assert {"card amount / usual", "terminal frauds in a row"} & named


def test_retries_for_another_group_stay_out_of_the_history(cli, topics, model, offline):
    replay(topics, model, "--limit=3000")
    for partition in range(3):
        sent = [each for each in topics.read(topics.transactions) if each.partition == partition]
        copies = [each.value for each in sent[-200:]]
        topics.send(copies, partition=partition, headers=[("fraudstream-retry-group", b"other")])
    replay(topics, model, "--start-row=3001")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline)


def test_a_new_deployment_loads_history_and_takes_a_users_own_outcomes(cli, topics, model, offline):
    replay(topics, model, "--limit=4000", "--run=", "--label=none")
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
    assert "0 scored, 0 alerts, 1 dead" in score(cli, topics, model, "--start=latest").stderr
    replay(topics, model, "--start-row=4001", "--run=", "--label=none")
    score(cli, topics, model)
    assert_alerts_equal(topics, offline[4000:])
    (letter,) = topics.read(topics.dead_letters)
    assert dict(letter.headers)["source-topic"] == topics.outcomes.encode()


def test_the_start_holds_for_partitions_whose_scorer_died_before_its_first_commit(
    cli, topics, model
):
    replay(topics, model, "--limit=3000")
    score(cli, topics, model, "--start=latest")
    state = topic_name(topics.transactions, topics.group)
    for key in {record.key for record in topics.read(state) if record.partition == 2}:
        topics.send([None], state, partition=2, key=key)
    with topics.admin() as admin:
        admin.delete_group_offsets(topics.group, [TopicPartition(topics.transactions, 2)])
    assert topics.committed().keys() == {0, 1}
    assert "0 scored, 0 alerts" in score(cli, topics, model, "--start=latest").stderr[-40:]
    assert topics.committed().keys() == {0, 1, 2}


def test_replay_leaves_a_live_feeds_fresh_labels_open(topics, model, tmp_path):
    flags = [tmp_path / "in.csv", "--model", model, "--speed=max", "--run=", *topics.flags()]
    ago = pd.Timestamp.now("UTC").floor("s") - pd.to_timedelta([9, 2, 1], "D")
    TABLE[:3].assign(paid_at=ago, fraud=[0, 0, 1]).to_csv(flags[0], index=False)
    assert "3 rows and 2 outcomes" in invoke("replay", *flags).stderr
    assert sorted(each["id"] for each in topics.read_json(topics.outcomes)) == ["p0", "p2"]


def test_a_model_goes_on_if_the_kept_events_suffice_and_is_refused_if_not(
    cli, spawn, topics, model, folder
):
    cards_only = folder / "cards-only.onnx"
    options = [*ROLE_FLAGS[:-1], "--id=payment", "--model=logistic", "--out", cards_only]
    invoke("train", folder / "payments.csv", *options, "--drop=terminal")
    replay(topics, model, "--limit=300")
    live = folder / "live.onnx"
    live.write_bytes(model.read_bytes())
    scorer = spawn("score", "--model", live, "--group", topics.group, *topics.flags())
    wait_for(lambda: sum(topics.committed().values()) == 300)
    live.write_bytes(cards_only.read_bytes())
    assert any("changed from" in line for line in scorer.stderr)
    replay(topics, model, "--start-row=301", "--limit=100")
    wait_for(lambda: sum(topics.committed().values()) == 400)
    live.write_bytes(model.read_bytes())
    assert any("the stored transactions lack terminal" in line for line in scorer.stderr)
    scorer.terminate()
    assert scorer.wait(60) == 0
    assert "keeps other history" in score(cli, topics, model, status=1).stderr

    topics.send([b"junk"])
    score(cli, topics, shipped_model())
    assert "a model without history used them" in score(cli, topics, model, status=1).stderr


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
def test_wrong_history_options_are_named(folder, flags, cause):
    assert cause in invoke("train", folder / "payments.csv", *flags, status=2).stderr
