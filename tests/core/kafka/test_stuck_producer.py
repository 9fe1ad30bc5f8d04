"""A librdkafka producer that has forgotten every broker, as it can in a broker's restart."""

from contextlib import closing

from confluent_kafka import Producer

from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.librdkafka import producers


class WithoutBrokers(Producer):
    """The race is too rare for a test. This real producer is in the state that it leaves."""

    def __init__(self, config):
        super().__init__(config | {"bootstrap.servers": ""})
        self.opened = False

    def list_topics(self, topic, timeout):
        if self.opened:
            return super().list_topics(topic, timeout=timeout)
        self.opened = True
        return None


def test_a_writer_replaces_a_producer_that_never_reconnects(topics, monkeypatch):
    kinds = iter([WithoutBrokers])
    monkeypatch.setattr(producers, "Producer", lambda config: next(kinds, Producer)(config))
    monkeypatch.setattr("fraudstream.kafka.librdkafka.recovery.RECONNECT_SECONDS", 2)
    values = [str(number).encode() for number in range(300)]
    settings = topics.settings(client="librdkafka", give_up_after=40)
    with closing(open_writer(settings, topics.transactions)) as writer:
        for part in (values[:100], values[100:200]):
            writer.send([b"card"] * 100, part)
        writer.flush()
        writer.send([b"card"] * 100, values[200:])
        writer.flush()
        assert writer.delivery() == (300, 300)
    assert [(r.key, r.value) for r in topics.read(topics.transactions)] == [
        (b"card", value) for value in values
    ]
