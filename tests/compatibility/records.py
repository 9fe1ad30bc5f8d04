"""Copies Kafka records between topics and Parquet files, with plain kafka-python."""

from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

SCHEMA = pa.schema(
    {
        "topic": pa.string(),
        "partition": pa.int32(),
        "key": pa.binary(),
        "value": pa.binary(),
        "headers": pa.list_(pa.struct({"name": pa.string(), "value": pa.binary()})),
    }
)


def save_records(records, path):
    table = pa.Table.from_pylist(records, SCHEMA)
    pq.write_table(table, path, compression="zstd", compression_level=19, use_dictionary=False)


def load_records(path):
    return pq.read_table(path).to_pylist()


class Topics:
    """The topics and the group of one scorer. A record names its topic by a key of `names`."""

    def __init__(self, bootstrap, prefix):
        self.bootstrap = bootstrap
        self.group = f"{prefix}-group"
        self.names = {
            "transactions": prefix,
            "schemas": f"{prefix}-schemas",
            "state": f"{prefix}-history-{self.group}",
            "alerts": f"{prefix}-alerts",
            "dead-letter": f"{prefix}-dead-letter",
            "outcomes": f"{prefix}-outcomes",
            "statistics": f"{prefix}-statistics",
        }
        self.flags = [f"--bootstrap={bootstrap}", f"--topic={prefix}"] + [
            f"--{topic}-topic={self.names[topic]}"
            for topic in ("alerts", "dead-letter", "outcomes", "statistics")
        ]

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.bootstrap))

    def consumer(self, **options):
        return closing(
            KafkaConsumer(
                bootstrap_servers=self.bootstrap,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                fetch_max_wait_ms=50,
                **options,
            )
        )

    def send(self, records):
        with closing(KafkaProducer(bootstrap_servers=self.bootstrap, linger_ms=20)) as producer:
            sent = [
                producer.send(
                    self.names[record["topic"]],
                    record["value"],
                    record["key"],
                    [(header["name"], header["value"]) for header in record.get("headers", [])],
                    record["partition"],
                )
                for record in records
            ]
            for each in sent:
                each.get(60)

    def read(self, topic):
        """All committed records of the topic, ordered by partition and offset."""
        name, found = self.names[topic], []
        with self.consumer() as consumer:
            partitions = [TopicPartition(name, n) for n in consumer.partitions_for_topic(name)]
            consumer.assign(partitions)
            ends = consumer.end_offsets(partitions)
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                for fetched in consumer.poll(50, 10_000).values():
                    found += fetched
        return [
            {
                "topic": topic,
                "partition": record.partition,
                "key": record.key,
                "value": record.value,
                "headers": [{"name": name, "value": value} for name, value in record.headers],
            }
            for record in sorted(found, key=lambda record: (record.partition, record.offset))
        ]
