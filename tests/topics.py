"""A test's own topics on a real broker, read and written with plain kafka-python."""

import json
import time
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings

GENUINE = dict.fromkeys(ULB_INPUTS, 0.0) | {"Time": 1.0, "Amount": 20.0}
FRAUD = GENUINE | {
    "V3": -7.0,
    "V4": 5.0,
    "V7": -5.0,
    "V9": -3.0,
    "V10": -7.0,
    "V11": 5.0,
    "V12": -8.0,
    "V14": -10.0,
    "V16": -5.0,
    "V17": -8.0,
}


def message(fields, **more):
    return json.dumps(fields | more).encode()


def wait_for(condition, seconds=60):
    """The condition's first true value. The limit only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Topics:
    def __init__(self, bootstrap, name, partitions=3):
        self.bootstrap = bootstrap
        self.group = f"{name}-group"
        self.transactions = f"{name}-transactions"
        self.alerts = f"{name}-alerts"
        self.dead_letters = f"{name}-dead-letters"
        self.outcomes = f"{name}-outcomes"
        self.statistics = f"{name}-statistics"
        self.options = {
            "bootstrap": bootstrap,
            "topic": self.transactions,
            "alerts_topic": self.alerts,
            "dead_letter_topic": self.dead_letters,
            "outcomes_topic": self.outcomes,
            "statistics_topic": self.statistics,
            "partitions": partitions,
        }

    def settings(self, **more):
        return KafkaSettings(**self.options | more)

    def flags(self, **more):
        options = self.options | more
        return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]

    def create(self):
        with closing(Cluster(self.settings())) as cluster:
            cluster.ensure_topics(
                self.transactions, self.alerts, self.dead_letters, self.statistics
            )
        return self

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap.split(",")))

    @staticmethod
    def limit_size(admin, topic, size):
        resource = ConfigResource("TOPIC", topic, {"max.message.bytes": str(size)})
        return admin.alter_configs([resource])

    def send(self, values, topic=None, partition=0, **fields):
        with closing(
            KafkaProducer(bootstrap_servers=self.bootstrap.split(","), linger_ms=5)
        ) as producer:
            sent = [
                producer.send(
                    topic or self.transactions, value, partition=partition, **{"key": b"k"} | fields
                )
                for value in values
            ]
            for each in sent:
                each.get(30)

    def read(self, topic):
        """All that is committed, once every transaction that is open now has ended."""
        with closing(Cluster(self.settings())) as cluster:
            found = cluster.offsets(topic, "latest", settled=False)
        ends = {TopicPartition(topic, partition): end for partition, end in found.items() if end}
        if not ends:
            return []
        consumer = KafkaConsumer(
            bootstrap_servers=self.bootstrap.split(","),
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=50,
        )
        records = []
        with closing(consumer):
            consumer.assign(list(ends))
            while any(consumer.position(at) < end for at, end in ends.items()):
                for fetched in consumer.poll(50, 10_000).values():
                    records += fetched
        return records

    def read_json(self, topic):
        return [json.loads(record.value) for record in self.read(topic)]

    def alerted_ids(self):
        return sorted(alert["transaction_id"] for alert in self.read_json(self.alerts))

    def committed(self, topic=None, group=None):
        with closing(Cluster(self.settings())) as cluster:
            return cluster.committed(topic or self.transactions, group or self.group)
