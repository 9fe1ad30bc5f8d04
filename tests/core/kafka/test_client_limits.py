"""Both clients with slow polls, large messages and the limits of a cluster, on a real broker."""

import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain
from random import Random

import pytest
from confluent_kafka import Producer
from kafka import TopicPartition

from fraudstream.kafka.clients import open_follower, open_processor, open_writer
from fraudstream.kafka.interface import OffsetsGone, StartOffsets
from fraudstream_console.broker import local_broker
from tests.topics import FRAUD, Topics, message, wait_for


def test_a_group_settles_when_its_joins_end_between_polls(topics, client):
    """One thread polls the members in turn, so each of them waits, as on a busy machine."""
    settings = topics.settings(client=client)
    members = []

    def shared():
        owned = []
        for member in members:
            owned.append(member.poll(1, 0).positions)
            time.sleep(0.1)
        return all(owned) and sorted(chain(*owned)) == [0, 1, 2]

    with ExitStack() as stack:
        for number in range(3):
            processor = open_processor(
                settings, topics.group, f"{topics.group}-{number}", StartOffsets()
            )
            members.append(stack.enter_context(closing(processor)))
            wait_for(shared)


def send_compressed(topics, count, size):
    """zstd shrinks these messages to about one 500th of their size."""
    producer = Producer(
        {"bootstrap.servers": topics.bootstrap, "compression.type": "zstd", "linger.ms": 50}
    )
    random = Random(0)
    for _ in range(count):
        value = random.randbytes(size // 500).ljust(size)
        producer.produce(topics.transactions, value, partition=0)
    assert producer.flush(60) == 0


def test_a_poll_of_large_messages_is_limited_by_bytes(topics, client):
    send_compressed(topics, 500, 200_000)
    counts = []
    settings = topics.settings(client=client)
    with closing(open_follower(settings, topics.transactions, {0: 0})) as follower:

        def read_all():
            counts.append(len(follower.poll(10_000, 0.1).values))
            return sum(counts) == 500

        wait_for(read_all)
    assert max(counts) * 200_000 < 32 << 20


def test_librdkafka_does_not_decompress_a_whole_backlog_at_once(topics):
    """The messages are deleted after the first poll. Only those in memory can still be read."""
    send_compressed(topics, 1000, 200_000)
    counts = []
    settings = topics.settings(client="librdkafka")
    with closing(open_follower(settings, topics.transactions, {0: 0})) as follower:
        wait_for(lambda: follower.poll(1, 0.1).values)
        with topics.admin() as admin:
            admin.delete_records({TopicPartition(topics.transactions, 0): 1000})

        def read_all():
            counts.append(len(follower.poll(20, 0.1).values))
            return sum(counts) == 999

        with pytest.raises(OffsetsGone):
            wait_for(read_all)


def test_librdkafka_limits_a_backlog_that_directly_follows_ordinary_messages(topics, monkeypatch):
    """As above. One fetch of a megabyte would hold all the large messages."""
    # A change back to small fetches would drop the messages in memory, and so hide their number.
    monkeypatch.setattr("fraudstream.kafka.librdkafka.fetcher.BYTES_TO_SWITCH", 1 << 40)
    settings = topics.settings(client="librdkafka")
    send_compressed(topics, 3000, 1000)
    with closing(open_follower(settings, topics.transactions, {0: 0})) as follower:
        wait_for(lambda: follower.poll(3000, 0.1).positions == {0: 3000})
        follower.pause([0])
        send_compressed(topics, 2000, 200_000)
        follower.pause([])
        wait_for(lambda: follower.poll(1, 0.1).values)
        with topics.admin() as admin:
            admin.delete_records({TopicPartition(topics.transactions, 0): 5000})
        with pytest.raises(OffsetsGone):
            wait_for(lambda: follower.poll(100, 0.1).positions == {0: 5000})


def test_a_writer_keeps_its_batches_within_the_limit_of_the_topic(topics, client, name):
    small = f"{name}-small"
    with topics.admin() as admin:
        admin.create_topics(
            {small: {"configs": {"max.message.bytes": "131072"}}}, wait_for_metadata=True
        )
    with closing(open_writer(topics.settings(client=client), small)) as writer:
        writer.send([b"k"] * 300, [bytes(10_000)] * 300)
        writer.flush()
        assert writer.delivery() == (300, 300)


@pytest.fixture(scope="module")
def demanding_broker():
    with local_broker(properties={"group.min.session.timeout.ms": "90000"}) as broker:
        yield broker.bootstrap


def test_scorers_and_subscribers_join_a_cluster_that_demands_a_long_session(
    demanding_broker, name, client, cli
):
    topics = Topics(demanding_broker, name).create()
    topics.send([message(FRAUD, id="the-fraud")])
    cli("score", "--until-caught-up", *topics.flags(client=client))
    where = [f"--bootstrap={demanding_broker}", f"--alerts-topic={topics.alerts}"]
    assert "the-fraud" in cli("alerts", f"--group={name}", "--until-caught-up", *where).stdout


def test_no_message_is_lost_or_repeated_when_their_size_changes(topics, client):
    """librdkafka is replaced by a client with another fetch size at each of these changes."""
    offsets = []
    settings = topics.settings(client=client)
    with closing(open_processor(settings, topics.group, topics.group, StartOffsets())) as processor:

        def read_to(end):
            batch = processor.poll(700, 0.1)
            offsets.extend(record.offset for record in batch.records())
            return batch.positions == {0: end, 1: 0, 2: 0}

        end = 0
        for count, size in [(4000, 100), (100, 200_000), (4000, 100)]:
            send_compressed(topics, count, size)
            end += count
            wait_for(partial(read_to, end))
    assert offsets == list(range(end))
