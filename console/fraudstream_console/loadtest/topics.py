"""Keeps a load test off live topics: it makes and removes its own, or checks the user's."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.printing.terminal import say

WATCH_SECONDS = 1
RETENTION = {"retention.ms": "3600000", "segment.ms": "600000", "cleanup.policy": "delete"}

TOPIC_FIELDS = tuple(
    name for name in KafkaSettings.model_fields if name == "topic" or name.endswith("_topic")
)


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def own_topics(group: str) -> dict[str, str]:
    """A name for each topic setting.

    >>> own_topics("test")["topic"], own_topics("test")["dead_letter_topic"]
    ('test-transactions', 'test-dead-letter')
    """
    purposes = {field: field.removesuffix("_topic").replace("_", "-") for field in TOPIC_FIELDS}
    purposes["topic"] = "transactions"
    return {field: f"{group}-{purpose}" for field, purpose in purposes.items()}


def check_named(named: Mapping[str, str]) -> None:
    """Refuse names that live scorers use: the defaults, and those in the environment."""
    live = {KafkaSettings.model_fields[field].default: "a default name" for field in TOPIC_FIELDS}
    for variable in (f"FRAUDSTREAM_{field.upper()}" for field in TOPIC_FIELDS):
        live.setdefault(os.environ.get(variable), f"the value of {variable}")
    for field, topic in named.items():
        if topic in live:
            raise UsageError(
                f"{flag(field)} {topic} is {live[topic]}, so it may be live, and a load test "
                "raises false alerts: name a test topic, or none to have them made"
            )
    if not {"topic", "alerts_topic"} <= named.keys():
        raise UsageError(
            "to drive scorers of your own, name their test topics with both --topic and "
            "--alerts-topic; name no topic and no group to have scorers started"
        )


def require_idle(cluster: Cluster, named: Mapping[str, str]) -> None:
    """Refuse topics that no scorer has made, and those that someone else is writing to."""
    for field, topic in {**named, "statistics_topic": cluster.settings.statistics_topic}.items():
        if field != "outcomes_topic" and not cluster.has_topic(topic):
            raise FraudstreamError(
                f"there is no topic {topic} at {cluster.settings.bootstrap}: "
                f"start your scorers first, and give their {flag(field)}"
            )
    watched = named["topic"], named["alerts_topic"]
    before = {topic: cluster.offsets(topic, "latest", settled=False) for topic in watched}
    time.sleep(WATCH_SECONDS)
    for topic, ends in before.items():
        if cluster.offsets(topic, "latest", settled=False) != ends:
            raise FraudstreamError(
                f"messages are arriving on topic {topic}, so it may be live, and a load test "
                "raises false alerts: name a test topic that nothing else writes to"
            )


def create_own(cluster: Cluster) -> None:
    topics = (getattr(cluster.settings, field) for field in TOPIC_FIELDS)
    cluster.ensure_topics(*topics, configs=RETENTION)


@contextmanager
def removing(cluster: Cluster, pattern: str) -> Iterator[None]:
    """Delete the topics that match `pattern` when the block ends, whoever made them.

    A failure is only a warning, so that it hides neither the result nor an earlier error.
    """
    try:
        yield
    finally:
        try:
            for topic in cluster.topics():
                if fnmatchcase(topic, pattern):
                    cluster.delete_topic(topic)
        except FraudstreamError as error:
            say(f"warning: {error}; delete what is left of {pattern} yourself")
