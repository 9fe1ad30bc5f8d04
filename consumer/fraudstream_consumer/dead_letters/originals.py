"""Gets back the message that a dead letter stands for."""

from contextlib import suppress

from fraudstream.kafka.interface import OffsetsGone
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.messages.dead_letter import DeadLetterHeaders
from fraudstream.messages.record import Outgoing, Record


def original(cluster: Cluster, letter: Record, headers: DeadLetterHeaders) -> Outgoing | None:
    """Returns `None` if the dead letter was truncated and the source message is gone."""
    if headers.truncated_from is None:
        # kafka-python refuses to send a message with neither key nor value.
        value = None if headers.cause == "tombstone" and letter.key is not None else letter.value
        return Outgoing(headers.source_topic, letter.key, value)
    found = _read_source(cluster, headers)
    # A topic that was created again has other messages at the same offsets.
    if (
        found is None
        or len(found.value or b"") != headers.truncated_from
        or not (found.value or b"").startswith(letter.value or b"")
        or not (found.key or b"").startswith(letter.key or b"")
    ):
        return None
    return Outgoing(found.topic, found.key, found.value)


def _read_source(cluster: Cluster, headers: DeadLetterHeaders) -> Record | None:
    topic, partition = headers.source_topic, headers.source_partition
    offset = headers.source_offset
    if offset < cluster.offsets(topic, "latest").get(partition, 0):
        with suppress(OffsetsGone), open_topic(cluster, topic, {partition: offset}) as reader:
            for batch in reader.read_to({partition: offset + 1}, limit=1):
                for record in batch.records():
                    return record if record.offset == offset else None
    return None
