"""The topic `TOPIC-schemas`, which tells scorers the Avro schemas of the messages on `TOPIC`."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING

from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import (
    Offsets,
    OffsetsGone,
    RetriableError,
    TopicRecreated,
)
from fraudstream.kafka.kafka_python.cluster import Cluster, TopicEnd
from fraudstream.kafka.permissions import NotPermitted
from fraudstream.kafka.reading import open_topic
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
        """Return all the schemas if the topic has changed. Other messages on it are ignored."""
        from fraudstream.codecs.avro import AvroSchema

        cluster, topic = self._cluster, schemas_topic(self._cluster.settings).name
        try:
            end = cluster.end(topic) if cluster.has_topic(topic) else None
            texts = [] if end is None or end == self._read_to else self._read(topic, end.offsets)
        except NotPermitted:
            return []
        except (OffsetsGone, TopicRecreated) as error:
            raise RetriableError(str(error)) from error
        self._read_to = end
        schemas = []
        for text in texts:
            with suppress(ValueError):
                schemas.append(AvroSchema(text or b""))
        return schemas

    def _read(self, topic: str, ends: Offsets) -> list[bytes | None]:
        with open_topic(self._cluster, topic) as reader:
            return [value for batch in reader.read_to(ends) for value in batch.values]
