"""The topic `TOPIC-schemas`, which tells scorers the Avro schemas of the messages on `TOPIC`."""

import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import SESSION_SECONDS, Offsets, RetriableError, StartOffsets
from fraudstream.kafka.kafka_python.client import KafkaPythonReader
from fraudstream.kafka.kafka_python.cluster import Cluster, TopicEnd
from fraudstream.kafka.topics import schemas_topic

if TYPE_CHECKING:
    from fraudstream.codecs.avro import AvroSchema


def publish_schema(cluster: Cluster, schema: "AvroSchema") -> None:
    """Returns once the broker has it, so that no message can get ahead of its schema."""
    topic = schemas_topic(cluster.settings)
    cluster.require_topic(topic)
    with closing(open_writer(cluster.settings, topic.name)) as writer:
        writer.send([schema.header[2:].hex().encode()], [schema.text.encode()])
        writer.flush()


class PublishedSchemas:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._read_to: TopicEnd | None = None

    def new(self) -> list["AvroSchema"]:
        """Those published since the last call. Only an outage raises: junk must stop no scorer."""
        from fraudstream.codecs.avro import AvroSchema

        cluster, topic = self._cluster, schemas_topic(self._cluster.settings).name
        try:
            end = cluster.end(topic) if cluster.has_topic(topic) else None
            texts = [] if end is None or end == self._read_to else self._read(topic, end.offsets)
        except RetriableError:
            raise
        except FraudstreamError:  # Not permitted.
            return []
        self._read_to = end
        schemas = []
        for text in texts:
            with suppress(ValueError):
                schemas.append(AvroSchema(text or b""))
        return schemas

    def _read(self, topic: str, ends: Offsets) -> list[bytes | None]:
        placement = StartOffsets(self._cluster.offsets(topic, "earliest"))
        deadline = time.monotonic() + SESSION_SECONDS
        texts: list[bytes | None] = []
        with closing(KafkaPythonReader(self._cluster.settings, topic, None, placement)) as reader:
            while time.monotonic() < deadline:
                batch = reader.poll(1000, 0.1)
                texts += batch.values
                if all((batch.positions or {}).get(p, 0) >= end for p, end in ends.items()):
                    return texts
        raise RetriableError(f"cannot read topic {topic} to its end")
