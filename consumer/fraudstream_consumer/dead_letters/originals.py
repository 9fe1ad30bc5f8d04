"""Gets back the message that a dead letter stands for."""

from contextlib import closing

from fraudstream.kafka.interface import OffsetsGone, StartOffsets
from fraudstream.kafka.kafka_python.client import KafkaPythonReader
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.lag_monitor import LagMonitor
from fraudstream.messages.dead_letter import DeadLetterHeaders
from fraudstream.messages.record import Outgoing, Record
from fraudstream_consumer.dead_letters.reader import batches_up_to


def original(cluster: Cluster, letter: Record, envelope: DeadLetterHeaders) -> Outgoing | None:
    """`None` if the letter was cut short and its source no longer holds the message."""
    if envelope.truncated_from is None:
        # kafka-python refuses to send a message with neither key nor value.
        value = None if envelope.cause == "tombstone" and letter.key is not None else letter.value
        return Outgoing(envelope.source_topic, letter.key, value)
    found = _read_source(cluster, envelope)
    # A topic that was made anew has other messages at the same offsets.
    if (
        found is None
        or len(found.value or b"") != envelope.truncated_from
        or not (found.value or b"").startswith(letter.value or b"")
        or not (found.key or b"").startswith(letter.key or b"")
    ):
        return None
    return Outgoing(found.topic, found.key, found.value)


def _read_source(cluster: Cluster, envelope: DeadLetterHeaders) -> Record | None:
    topic, partition = envelope.source_topic, envelope.source_partition
    offset = envelope.source_offset
    placement = StartOffsets({partition: offset})
    with closing(LagMonitor(cluster, topic, None)) as watch:
        if offset >= watch.ends.get(partition, 0):
            return None
        with closing(KafkaPythonReader(cluster.settings, topic, None, placement)) as reader:
            try:
                for batch in batches_up_to({partition: offset + 1}, reader, watch):
                    for record in batch.records():
                        return record if record.offset == offset else None
            except OffsetsGone:
                return None
    return None
