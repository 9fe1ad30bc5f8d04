"""Following a topic, and reading it up to an end."""

from contextlib import closing
from unittest.mock import Mock

import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.kafka import lag_monitor
from fraudstream.kafka.interface import MessageBatch
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import TopicReader, open_topic
from tests.topics import Topics


@pytest.fixture
def topics(bootstrap, name):
    return Topics(bootstrap, name, partitions=1).create()


@pytest.fixture
def cluster(topics):
    with closing(Cluster(topics.settings(give_up_after=60))) as cluster:
        yield cluster


def values(batches):
    return [value for batch in batches for value in batch.values]


def test_a_reader_stops_at_the_end_and_can_follow_from_there(topics, cluster, client):
    topics.send([b"one", b"two"])
    with open_topic(cluster, topics.transactions, client=client) as reader:
        assert values(reader.read_to({0: 2})) == [b"one", b"two"]
        assert list(reader.read_to({0: 2})) == []
        topics.send([b"three"])
        assert values(reader.follow(lambda: reader.positions == {0: 3})) == [b"three"]


@pytest.mark.parametrize("read", [lambda r: r.read_to({0: 1}), lambda r: r.follow(lambda: False)])
def test_a_reader_that_stays_behind_gives_up(topics, monkeypatch, read):
    monkeypatch.setattr(lag_monitor, "REFRESH_SECONDS", 0.05)
    topics.send([b"never arrives"])
    empty = MessageBatch([], [].__getitem__, {0: 0}, 0)
    stuck = Mock(poll=lambda *_: empty, add_partitions=lambda _: None)
    with (
        closing(Cluster(topics.settings(give_up_after=1))) as cluster,
        closing(lag_monitor.LagMonitor(cluster, topics.transactions, None)) as monitor,
        pytest.raises(FraudstreamError, match="--give-up-after"),
    ):
        values(read(TopicReader(stuck, monitor)))
