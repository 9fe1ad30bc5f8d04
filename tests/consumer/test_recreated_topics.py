"""A topic is deleted and created again under its readers, or Kafka drops a group's offsets."""

import json
import signal
from contextlib import closing, suppress

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from fraudstream.deadline import within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_processor, open_writer
from fraudstream.kafka.interface import StartOffsets
from fraudstream.kafka.kafka_python.cluster import Cluster
from tests.consumer.test_scorer import frauds, score
from tests.core.kafka.test_subscription import ids, publish, subscribe
from tests.topics import Topics, wait_for


@pytest.fixture
def topics(bootstrap, name):
    return Topics(bootstrap, name, partitions=1).create()


def named(prefix, count):
    return [f"{prefix}-{number}" for number in range(count)]


def delete(topics, topic):
    with closing(Cluster(topics.settings())) as cluster:
        cluster.delete_topic(topic)
        wait_for(lambda: not cluster.has_topic(topic))


def recreate(topics, topic):
    delete(topics, topic)
    topics.create()


def commit(topics, offset):
    with topics.admin() as admin:
        admin.alter_group_offsets(topics.group, {TopicPartition(topics.transactions, 0): offset})


@pytest.mark.parametrize(("paused", "count"), [(True, 8), (False, 2)])
def test_a_scorer_reads_a_recreated_topic_from_its_start(topics, client, spawn, paused, count):
    """With 8 new messages the old offset exists in the new topic too; with 2 it does not."""
    old, new = named("old", 4), named("new", count)
    topics.send(frauds(*old))
    scorer = spawn("score", "--json", "--group", topics.group, *topics.flags(client=client))
    wait_for(lambda: topics.committed() == {0: 4})
    if paused:
        scorer.send_signal(signal.SIGSTOP)
    recreate(topics, topics.transactions)
    topics.send(frauds(*new))
    scorer.send_signal(signal.SIGCONT)
    wait_for(lambda: scorer.poll() is not None or topics.committed() == {0: count})
    scorer.terminate()
    totals, said = scorer.communicate(timeout=60)
    assert topics.alerted_ids() == new + old
    assert json.loads(totals)["transactions"] == 4 + count
    assert f"topic {topics.transactions} was deleted and created again" in said
    assert score(topics, client) == (0, 0, 0)


def test_an_offset_of_the_old_topic_that_is_committed_late_skips_nothing(topics, client):
    topics.send(frauds(*named("old", 2)))
    score(topics, client)
    with topics.admin() as admin:
        (late,) = admin.list_group_offsets(topics.group)[topics.group].values()
    recreate(topics, topics.transactions)
    topics.send(frauds(*named("new", 3)))
    commit(topics, late)
    assert score(topics, client, start="latest") == (3, 3, 0)


@pytest.mark.parametrize("metadata", ["", "fraudstream:1:another-cluster:another-id\0"])
def test_an_offset_of_the_first_release_or_of_a_mirrored_cluster_is_valid(topics, metadata):
    topics.send(frauds("scored", "waiting"))
    commit(topics, OffsetAndMetadata(1, metadata))
    score(topics)
    assert topics.alerted_ids() == ["waiting"]


def test_each_client_goes_on_from_the_offsets_of_the_other(topics):
    for number, client in enumerate(["kafka-python", "librdkafka", "kafka-python"]):
        topics.send(frauds(str(number)))
        assert score(topics, client) == (1, 1, 0)
        with topics.admin() as admin:
            (found,) = admin.list_group_offsets(topics.group)[topics.group].values()
        assert found.metadata.endswith("\0")


@pytest.mark.parametrize("grouped", [True, False])
def test_a_subscriber_reads_a_recreated_topic_from_its_start(topics, grouped):
    publish(topics, "old")
    group = topics.group if grouped else None
    alerts = subscribe(topics, group=group, from_beginning=True, until_caught_up=False)
    with closing(alerts):
        assert next(alerts).transaction_id == "old"
        recreate(topics, topics.alerts)
        publish(topics, "first", "second")
        assert next(alerts).transaction_id == "first"
        assert next(alerts).transaction_id == "second"
    if grouped:
        assert ids(subscribe(topics, group=group)) == ["second"]


def test_no_client_creates_a_topic_by_using_it(topics, client):
    settings = topics.settings(client=client, give_up_after=1)
    delete(topics, topics.transactions)
    with closing(Cluster(settings)) as cluster:
        with (
            closing(
                open_processor(settings, topics.group, topics.group, StartOffsets())
            ) as processor,
            suppress(FraudstreamError),
        ):
            processor.poll(1, 0.5)
        with (
            suppress(FraudstreamError, TimeoutError),
            closing(open_writer(settings, topics.transactions)) as writer,
        ):
            within(1, lambda: writer.send([b"key"], [b"value"]))
        assert not cluster.has_topic(topics.transactions)


def test_start_latest_counts_what_a_group_without_offsets_skips(topics, caplog):
    score(topics, start="latest")
    assert "skips" not in caplog.text
    topics.send(frauds("1", "2", "3"))
    with topics.admin() as admin:
        admin.delete_groups([topics.group])
    score(topics, start="latest")
    assert f"--start skips 3 messages on topic {topics.transactions}" in caplog.text


def test_a_subscriber_group_without_offsets_hears_of_deleted_alerts(topics, caplog):
    publish(topics, "deleted", "deleted too", "left")
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.alerts, 0): 2})
    assert ids(subscribe(topics, group=topics.group)) == ["left"]
    assert "has already deleted its first 2 messages" in caplog.text
