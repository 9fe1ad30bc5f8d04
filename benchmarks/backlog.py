"""A topic full of real rows, and the alerts that it must give."""

import math
import os
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from fraudstream.codecs.encoding import ENCODERS
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.tables import Source
from fraudstream_producer.feed import Feed, Selection
from fraudstream_producer.replay import Replay

RUN = "bench"


@dataclass(frozen=True)
class Backlog:
    settings: KafkaSettings
    expected: frozenset[str]


def with_new_topic(settings, purpose="topic"):
    topic = f"bench-{uuid.uuid4().hex[:8]}"
    settings = settings.model_copy(update={purpose: topic})
    with closing(Cluster(settings)) as cluster:
        cluster.ensure_topics(topic)
    return settings


def ends_of(settings):
    with closing(Cluster(settings)) as cluster:
        return cluster.offsets(settings.topic, "latest")


def messages_on(settings):
    return sum(ends_of(settings).values())


def remove_topic(settings):
    admin = AdminClient({"bootstrap.servers": settings.bootstrap})
    admin.delete_topics([settings.topic])[settings.topic].result()


def first_rows(data, model, count):
    """The feed of `count` rows, which goes round the file as often as it must."""
    return Feed(Source(data), model.card, Selection(limit=count, loop=True))


def alerting(model, rows):
    return Pipeline(model).run(rows).alerts


def fill(settings, data, model, rows, wire_format):
    """Replay `rows` rows, then end each partition with a fraud, whose alert shows it was read."""
    settings = with_new_topic(settings)
    feed = first_rows(data, model, rows)
    Replay(settings, feed, RUN, speed=math.inf, wire_format=wire_format).run(threading.Event())

    expected, fraud = set(), None
    for batch in feed:
        if (alerts := alerting(model, batch.rows)).any():
            expected.update(batch.rows.ids[alerts])
            fraud = batch.data(alerts.nonzero()[0][:1])

    producer = Producer({"bootstrap.servers": settings.bootstrap})
    encoder = ENCODERS[wire_format](tuple(fraud), RUN)
    for partition in range(settings.partitions):
        last = f"end-{partition}"
        producer.produce(settings.topic, encoder.encode([last], fraud)[0], last, partition)
        expected.add(last)
    assert producer.flush(30) == 0
    assert messages_on(settings) == rows + settings.partitions
    os.sync()  # Or the kernel writes it out in the middle of a measurement.
    return Backlog(settings, frozenset(expected))
