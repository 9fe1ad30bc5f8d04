"""What a group member does when it is given its partitions, on a real broker."""

from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from fraudstream.kafka.clients import open_processor
from fraudstream.kafka.interface import RetriableError, StartOffsets
from fraudstream.kafka.librdkafka import reader
from tests.topics import wait_for


def join(topics, client, identity):
    settings, transactional_id = topics.settings(client=client), f"{topics.group}-{identity}"
    return closing(open_processor(settings, topics.group, transactional_id, StartOffsets()))


def test_a_rebalance_ends_a_pause(topics, client):
    with join(topics, client, "one") as first:
        wait_for(lambda: first.poll(1, 0.1).positions)
        first.pause([0, 1, 2])
        for partition in range(3):
            topics.send([b"waiting"], partition=partition)
        with join(topics, client, "two") as second:
            read = set()

            def all_are_read():
                for member in (first, second):
                    read.update(record.partition for record in member.poll(3, 0.1).records())
                return read == {0, 1, 2}

            wait_for(all_are_read)


def test_offsets_that_do_not_arrive_in_time_can_be_asked_for_again(topics, monkeypatch):
    """The broker holds the offsets back for as long as a transaction on them is open."""
    with join(topics, "librdkafka", "one") as first:
        wait_for(lambda: first.poll(1, 0.1).positions)
        producer = Producer(
            {"bootstrap.servers": topics.bootstrap, "transactional.id": topics.group}
        )
        producer.init_transactions(30)
        producer.begin_transaction()
        offsets = [TopicPartition(topics.transactions, 0, 0)]
        producer.send_offsets_to_transaction(offsets, first._membership, 30)
    with monkeypatch.context() as patch, join(topics, "librdkafka", "two") as second:
        patch.setattr(reader, "TRANSACTION_SECONDS", 0.2)
        with pytest.raises(RetriableError, match="cannot read the group's offsets"):
            wait_for(lambda: second.poll(1, 0.1).positions)
    producer.abort_transaction(30)
    with join(topics, "librdkafka", "two") as again:
        wait_for(lambda: again.poll(1, 0.1).positions == {0: 0, 1: 0, 2: 0})
