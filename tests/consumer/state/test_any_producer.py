"""The stream gives the alerts of `predict`, however the feed was sent."""

import json
import threading
from contextlib import closing

import pytest
from confluent_kafka import Producer

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.tables import Source
from fraudstream_consumer.state import merged_feed
from fraudstream_consumer.state.state_topic import topic_name
from tests.consumer.state.feeds import (
    ROWS,
    TABLE,
    assert_alerts_equal,
    catch_up,
    messages,
    new_scorer,
    scoring,
    send_anywhere,
    send_chargebacks,
)
from tests.in_process import invoke
from tests.topics import wait_for

VALUES = messages(TABLE)


def replay(topics, model, *more):
    flags = ["--model", model, "--speed=max", *topics.flags()]
    invoke("replay", model.with_name("payments.csv"), *flags, *more)


def scored(scorers):
    return sum(scorer.status().totals.transactions for scorer in scorers)


def test_an_unkeyed_feed_with_repeats_and_added_partitions(topics, model, offline, client):
    send_chargebacks(topics.create(), TABLE)
    send_anywhere(topics, VALUES[:3000], repeats=0.3)
    first = catch_up(topics, model, client=client)
    assert first.transactions - first.repeats == 3000
    assert 0 < first.incomplete < first.transactions
    with topics.admin() as admin:
        admin.create_partitions({topics.transactions: 5})
    send_anywhere(topics, VALUES[2900:5000], partitions=5, repeats=0.3)
    catch_up(topics, model, client=client)
    send_anywhere(topics, VALUES[5000:], partitions=5)
    assert catch_up(topics, model, client=client).incomplete == 0
    assert_alerts_equal(topics, offline)


def test_the_last_rows_are_scored_even_if_they_keep_too_many_bytes_held(topics, model, monkeypatch):
    monkeypatch.setattr(merged_feed, "HELD_BYTES", 1)
    topics.create()
    for partition in range(3):
        topics.send(VALUES[partition:300:3], partition=partition)
    assert catch_up(topics, model).transactions == 300


def test_while_partitions_are_paused_one_partition_cannot_fill_a_whole_poll(
    topics, model, monkeypatch
):
    monkeypatch.setattr(merged_feed, "HELD_BYTES", 1)
    poll, shares = merged_feed.MergedFeed.poll, []

    def watched(feed, limit):
        is_paused, batch = bool(feed._paused), poll(feed, 1500)
        shares.append(is_paused * len(batch.values))
        return batch

    monkeypatch.setattr(merged_feed.MergedFeed, "poll", watched)
    topics.create()
    for partition in range(3):
        topics.send(VALUES[partition::3], partition=partition)
    assert catch_up(topics, model).transactions == ROWS
    assert 0 < max(shares) <= 500


def test_three_scorers_share_a_backlog_that_each_partition_holds_a_stretch_of(
    topics, model, offline, monkeypatch
):
    monkeypatch.setattr(merged_feed, "HELD_BYTES", 500_000)
    send_chargebacks(topics.create(), TABLE)
    for partition, start in ((2, 0), (0, 2000), (1, 4000)):
        topics.send(VALUES[start : start + 2000], partition=partition)
    topics.send(VALUES[5900:], partition=0)
    with scoring(topics, model, 3) as scorers:
        wait_for(lambda: scored(scorers) == ROWS + 100)
    assert_alerts_equal(topics, offline)


def test_an_open_transaction_and_an_idle_partition_hold_nothing_back(topics, model, client):
    config = {"bootstrap.servers": topics.create().bootstrap, "transactional.id": topics.group}
    producer = Producer(config | {"transaction.timeout.ms": 600_000})
    producer.init_transactions(60)
    with scoring(topics, model, 1, client=client) as scorers:
        wait_for(topics.committed)
        producer.begin_transaction()
        producer.produce(topics.transactions, VALUES[0], partition=1)
        producer.flush(60)
        topics.send(VALUES[1:100])
        wait_for(lambda: scored(scorers) == 99)
        producer.commit_transaction(60)
        wait_for(lambda: scored(scorers) == 100)


def test_a_feeds_own_run_field_splits_nothing_and_replays_disturb_nothing(topics, model, offline):
    values = [json.dumps(json.loads(v) | {"run": n // 7}).encode() for n, v in enumerate(VALUES)]
    send_chargebacks(topics.create(), TABLE)
    send_anywhere(topics, values[:3000])
    replay(topics, model, "--run=trial")
    send_anywhere(topics, values[3000:])
    catch_up(topics, model)
    assert_alerts_equal(topics, offline, "trial")
    live = [each for each in topics.read_json(topics.alerts) if each["run"] != "trial"]
    assert len(live) == offline.alert.sum()
    assert max(abs(each["score"] - offline.score[each["transaction_id"]]) for each in live) < 1e-6


def test_a_replay_that_ends_where_the_live_feed_begins_is_its_history(topics, model, offline):
    replay(topics, model, "--limit=4000")
    catch_up(topics, model, start="latest")
    send_chargebacks(topics, TABLE[4000:])
    for part in (VALUES[4000:5000], VALUES[5000:]):
        send_anywhere(topics, part)
        catch_up(topics, model)
    assert_alerts_equal(topics, offline[4000:])


def test_a_history_file_is_loaded_once_and_outlasts_the_scorer(topics, model, offline, tmp_path):
    TABLE[:4010].to_csv(tmp_path / "past.csv", index=False)
    past = Source(tmp_path / "past.csv")
    assert catch_up(topics, model, history=past).transactions == 0
    (tmp_path / "past.csv").unlink()
    send_chargebacks(topics, TABLE[4000:])
    send_anywhere(topics, VALUES[4000:5000])
    assert catch_up(topics, model, history=past).incomplete == 0
    send_anywhere(topics, VALUES[5000:])
    catch_up(topics, model)
    assert_alerts_equal(topics, offline[4000:])


def test_a_bad_outcome_is_one_dead_letter_and_can_be_retried(topics, model):
    send_chargebacks(topics.create(), TABLE[:0])
    topics.send([b'{"id": "p1", "label": "maybe"}', b'{"id": "p2", "label": 1}'], topics.outcomes)
    assert [catch_up(topics, model).dead_letters for _ in range(2)] == [1, 0]
    invoke("dead-letters", "retry", *topics.flags())
    assert len(topics.read(topics.outcomes)) == 3
    assert catch_up(topics, model).causes == {"not-a-boolean": 1}


def test_a_state_topic_that_is_created_again_stops_the_scorer_and_the_next_one(topics, model):
    send_anywhere(topics.create(), VALUES[:100])
    state = topic_name(topics.transactions, topics.group)

    def create_again():
        wait_for(lambda: sum(topics.committed().values()) == 100)
        with closing(Cluster(topics.settings())) as cluster:
            cluster.delete_topic(state)
            wait_for(lambda: not cluster.has_topic(state))
            cluster.ensure_topics(state, configs={"cleanup.policy": "compact"}, partitions=3)

    threading.Thread(target=create_again).start()
    with pytest.raises(FraudstreamError, match="deleted and created again"):
        new_scorer(topics, model).run(threading.Event())
    with pytest.raises(FraudstreamError, match="new --group"):
        catch_up(topics, model)
