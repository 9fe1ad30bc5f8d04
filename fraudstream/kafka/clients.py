"""Opens the client that the settings name."""

from contextlib import closing

from fraudstream.kafka.cluster import Cluster
from fraudstream.kafka.interface import STALL_SECONDS, Follower, Offsets, Pipe, Placement, Writer
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT
from fraudstream.settings import KafkaSettings


def open_writer(settings: KafkaSettings, topic: str) -> Writer:
    """Its batches are small enough for the topic's `max.message.bytes`."""
    with closing(Cluster(settings)) as cluster:
        size_limit = cluster.size_limit(topic) or CAUTIOUS_TOPIC_LIMIT

    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka import LibrdkafkaWriter

        return LibrdkafkaWriter(settings, topic, size_limit)

    from fraudstream.kafka.kafka_python import KafkaPythonWriter

    return KafkaPythonWriter(settings, topic, size_limit)


def open_follower(settings: KafkaSettings, topic: str, starts: Offsets) -> Follower:
    """Read the partitions in `starts`, from those offsets."""
    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka_reader import LibrdkafkaReader

        return LibrdkafkaReader(settings, topic, None, Placement(starts))

    from fraudstream.kafka.kafka_python import KafkaPythonReader

    return KafkaPythonReader(settings, topic, None, Placement(starts))


def open_pipe(
    settings: KafkaSettings,
    group: str,
    transactional_id: str,
    placement: Placement,
    size_limit: int = DEFAULT_TOPIC_LIMIT,
    stall_seconds: int = STALL_SECONDS,
) -> Pipe:
    """Join `group` on the transactions topic, after ending what the id had left open.

    `size_limit` is the lowest `max.message.bytes` of the topics that it will write to.
    """
    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka import LibrdkafkaPipe

        return LibrdkafkaPipe(
            settings, group, transactional_id, placement, size_limit, stall_seconds
        )

    from fraudstream.kafka.kafka_python import KafkaPythonPipe

    return KafkaPythonPipe(settings, group, transactional_id, placement, size_limit, stall_seconds)
