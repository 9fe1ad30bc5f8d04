"""One contract for both Kafka clients, on a real broker."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain

import pytest
from kafka import KafkaProducer, TopicPartition
from kafka.partitioner import murmur2

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_processor, open_writer
from fraudstream.kafka.interface import OffsetsGone, RetriableError, StartOffsets
from fraudstream.messages.record import Outgoing
from tests.topics import wait_for


@pytest.fixture
def processors(topics, client):
    with ExitStack() as stack:

        def join(identity="one", start=StartOffsets()):  # noqa: B008
            settings = topics.settings(client=client)
            processor = open_processor(settings, topics.group, f"{topics.group}-{identity}", start)
            return stack.enter_context(closing(processor))

        yield join


@pytest.fixture
def writer(topics, client):
    with closing(open_writer(topics.settings(client=client), topics.transactions)) as opened:
        yield opened


def take(processor, count):
    """Poll until `count` records have come. Returns them and the last batch."""
    records, batches = [], []

    def enough():
        batches.append(processor.poll(100, 0.1))
        records.extend(batches[-1].records())
        return batches[-1].positions is not None and len(records) >= count

    wait_for(enough)
    return records, batches[-1]


def test_writer_partitions_keys_as_java_does(topics, writer):
    keys = [str(number).encode() for number in range(200)]
    writer.send(keys, keys)
    writer.flush()
    assert writer.delivery() == (200, 200)
    found = {record.key: record.partition for record in topics.read(topics.transactions)}
    assert found == {key: (murmur2(key) & 0x7FFFFFFF) % 3 for key in keys}


def test_writer_waits_for_room_and_loses_nothing(topics, writer):
    value = b"x" * 100_000
    for _ in range(8):
        writer.send([b"k"] * 50, [value] * 50)
    writer.flush()
    assert writer.delivery() == (400, 400)
    assert len(topics.read(topics.transactions)) == 400


def test_writer_does_not_count_what_the_broker_refused(topics, client, name):
    small = f"{name}-small"
    with topics.admin() as admin:
        admin.create_topics(
            {small: {"configs": {"max.message.bytes": "2000"}}}, wait_for_metadata=True
        )
    with closing(open_writer(topics.settings(client=client), small)) as writer:
        writer.send([b"1"], [b"fits"])
        writer.flush()
        writer.send([b"2"], [b"x" * 5000])
        with pytest.raises(FraudstreamError, match=small):
            writer.flush()
        assert writer.delivery() == (1, 1)


def test_processor_returns_whole_records(topics, processors):
    topics.send([b"value"], partition=2, headers=[("h", b"v")], timestamp_ms=1_900_000)
    topics.send([None], partition=2)
    (first, second), batch = take(processors(), 2)
    assert first == (topics.transactions, 2, 0, 1_900_000, b"k", b"value", [("h", b"v")])
    assert second.value is None
    assert batch.positions == {0: 0, 1: 0, 2: 2}


def test_poll_returns_a_ready_message_without_waiting_for_more(topics, processors):
    processor = processors()
    take(processor, 0)
    topics.send([b"alone"])
    assert processor.poll(1000, timeout=3600).values == [b"alone"]


def test_commit_publishes_messages_and_offsets_together(topics, processors):
    topics.send([b"a", b"b"])
    processor = processors()
    _, batch = take(processor, 2)
    processor.commit([Outgoing(topics.alerts, b"k", b"out", [("h", b"v")])], batch.positions)
    assert [(r.value, r.headers) for r in topics.read(topics.alerts)] == [(b"out", [("h", b"v")])]
    wait_for(lambda: topics.committed() == {0: 2, 1: 0, 2: 0})


def test_a_refused_write_commits_neither_messages_nor_offsets(topics, processors):
    topics.send([b"a"])
    processor = processors()
    _, batch = take(processor, 1)
    messages = [
        Outgoing(topics.alerts, None, b"fits"),
        Outgoing(topics.dead_letters, None, b"x" * 2_000_000),
    ]
    with pytest.raises(FraudstreamError) as raised:
        processor.commit(messages, batch.positions)
    assert not isinstance(raised.value, RetriableError)
    assert topics.read(topics.alerts) == []
    assert topics.committed() == {}


def test_a_new_processor_goes_on_from_the_commit_not_from_the_last_poll(topics, processors):
    topics.send([b"committed"])
    first = processors()
    first.commit([], take(first, 1)[1].positions)
    topics.send([b"only polled"])
    take(first, 1)
    first.close()
    assert [record.value for record in take(processors(), 1)[0]] == [b"only polled"]


def test_a_new_processor_fences_the_old_one_with_its_id(topics, processors):
    topics.send([b"a"])
    old = processors()
    _, batch = take(old, 1)
    processors()
    with pytest.raises(RetriableError):
        old.commit([Outgoing(topics.alerts, None, b"late")], batch.positions)
    assert topics.read(topics.alerts) == []


def test_aborted_input_is_passed_over_and_the_position_reaches_the_end(topics, processors, name):
    with closing(KafkaProducer(bootstrap_servers=topics.bootstrap, transactional_id=name)) as up:
        up.init_transactions()
        for value, end in ((b"kept", up.commit_transaction), (b"undone", up.abort_transaction)):
            up.begin_transaction()
            up.send(topics.transactions, value, partition=0).get(30)
            end()
    processor, values = processors(), []

    def at_the_end():
        batch = processor.poll(100, 0.1)
        values.extend(batch.values)
        return batch.positions == {0: 4, 1: 0, 2: 0}

    wait_for(at_the_end)
    assert values == [b"kept"]


def test_start_offsets_say_where_a_new_group_begins(topics, processors):
    topics.send([b"old", b"new"])
    assert [r.value for r in take(processors(start=StartOffsets({0: 1})), 1)[0]] == [b"new"]


def test_deleted_offsets_are_an_error_not_a_jump(topics, processors):
    topics.send([b"deleted", b"left"])
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.transactions, 0): 1})
    with pytest.raises(OffsetsGone):
        take(processors(), 1)


def test_two_processors_share_the_partitions(processors):
    owned = {}

    def poll_until_shared(member):
        def shared():
            owned[member] = member.poll(1, 0.1).positions
            return len(owned) == 2 and all(owned.values())

        wait_for(shared)

    with ThreadPoolExecutor() as threads:
        list(threads.map(poll_until_shared, [processors("one"), processors("two")]))
    assert sorted(chain(*owned.values())) == [0, 1, 2]
