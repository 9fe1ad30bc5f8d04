"""Opens the client that the settings name."""

from collections.abc import Sequence
from contextlib import closing

from fraudstream.kafka.interface import (
    STALL_SECONDS,
    Offsets,
    Reader,
    StartOffsets,
    Subscriber,
    TransactionalProcessor,
    Writer,
)
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT


def open_writer(
    settings: KafkaSettings, topic: str, headers: Sequence[tuple[str, bytes]] = ()
) -> Writer:
    """The writer keeps its batches small enough for the topic's `max.message.bytes`.

    Every message gets the `headers`.
    """
    with closing(Cluster(settings)) as cluster:
        size_limit = cluster.size_limit(topic) or CAUTIOUS_TOPIC_LIMIT

    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka.producers import LibrdkafkaWriter

        return LibrdkafkaWriter(settings, topic, size_limit, headers)

    from fraudstream.kafka.kafka_python.producers import KafkaPythonWriter

    return KafkaPythonWriter(settings, topic, size_limit, headers)


def open_follower(settings: KafkaSettings, topic: str, starts: Offsets) -> Reader:
    """Read the partitions in `starts`, from those offsets."""
    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka.reader import LibrdkafkaReader

        return LibrdkafkaReader(settings, topic, None, StartOffsets(starts))

    from fraudstream.kafka.kafka_python.reader import KafkaPythonReader

    return KafkaPythonReader(settings, topic, None, StartOffsets(starts))


def open_subscriber(
    settings: KafkaSettings, topic: str, group: str | None, start: StartOffsets
) -> Subscriber:
    """Read as a member of `group`, or in no group. Subscribers always use kafka-python."""
    from fraudstream.kafka.kafka_python.reader import KafkaPythonReader

    return KafkaPythonReader(settings, topic, group, start)


def open_processor(
    settings: KafkaSettings,
    group: str,
    transactional_id: str,
    start: StartOffsets,
    size_limit: int = DEFAULT_TOPIC_LIMIT,
    stall_seconds: int = STALL_SECONDS,
) -> TransactionalProcessor:
    """Join `group` on the transactions topic, after ending what the id had left open.

    `size_limit` is the lowest `max.message.bytes` of the topics that it will write to.
    """
    if settings.client == "librdkafka":
        from fraudstream.kafka.librdkafka.producers import LibrdkafkaProcessor

        return LibrdkafkaProcessor(
            settings, group, transactional_id, start, size_limit, stall_seconds
        )

    from fraudstream.kafka.kafka_python.producers import KafkaPythonProcessor

    return KafkaPythonProcessor(settings, group, transactional_id, start, size_limit, stall_seconds)
