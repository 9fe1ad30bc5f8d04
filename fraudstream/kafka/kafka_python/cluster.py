"""Looks up topics, offsets and groups, and creates and deletes topics."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal, NamedTuple

from kafka import IsolationLevel, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import Commits, Offsets, TopicIdentity
from fraudstream.kafka.kafka_python.admin import ANSWER_SECONDS, Admin
from fraudstream.kafka.kafka_python.topic_creation import create_topic
from fraudstream.kafka.permissions import not_permitted
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import (
    CHECKED_CONFIGS,
    Configs,
    TopicSpec,
    topic_named,
)

Start = Literal["earliest", "latest"] | datetime


class TopicEnd(NamedTuple):
    topic_id: str
    offsets: Offsets


class Cluster:
    """Every call returns or raises `FraudstreamError` within seconds."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._admin = Admin(settings)
        self._client, self._ask = self._admin.client, self._admin.ask

    def close(self) -> None:
        self._admin.close()

    def has_topic(self, topic: str) -> bool:
        return self._ask(f"look up topic {topic}", self._exists, topic)

    def ensure_topics(
        self,
        *topics: str | TopicSpec,
        configs: Mapping[str, str] = {},
        partitions: int | None = None,
    ) -> None:
        """Create the topics that are missing. An existing topic is never altered.

        A name stands for the settings that `topics.py` gives it. `configs` add optional ones.
        """
        for topic in topics:
            spec = topic_named(self.settings, topic) if isinstance(topic, str) else topic
            if not self.has_topic(spec.name):
                spec = replace(
                    spec,
                    optional={**configs, **spec.optional},
                    partitions=partitions or spec.partitions,
                )
                action = f"create topic {spec.name}"
                self._ask(action, create_topic, self._client, spec, self.settings.bootstrap)

    def require_topic(self, spec: TopicSpec) -> None:
        """Create the topic if it is missing, and check that it keeps messages for long enough."""
        self.ensure_topics(spec)
        if spec.needed_ms:
            spec.check(self._configs(spec.name, *CHECKED_CONFIGS))

    def require_one_partition(self, topic: str) -> None:
        if (count := self.partition_count(topic)) != 1:
            raise FraudstreamError(
                f"topic {topic} has {count} partitions, but the order of all its messages "
                "matters: create it with one partition"
            )

    def require_write(self, topic: str) -> None:
        """Raise if the broker says that this user may not write. Not every broker says so."""
        found = self._ask(f"look up topic {topic}", self._describe, topic)
        if (allowed := found.get("authorized_operations")) and "WRITE" not in allowed:
            raise not_permitted(f"write to topic {topic}", "Write is not granted")

    def topic_id(self, topic: str) -> str:
        """The id changes when the topic is created again. It is empty on an old cluster."""
        return self.request_topic_id(topic)()

    def request_topic_id(self, topic: str) -> Callable[[], str]:
        """Ask now, and return a function that waits for the id.

        librdkafka answers with less CPU time, but confluent-kafka 2.16 leaks memory on each call.
        """
        return self._admin.start(f"look up topic {topic}", lambda: id_of(self._describe(topic)))

    def identity(self, topic: str) -> TopicIdentity:
        return TopicIdentity(self._cluster_id, self.topic_id(topic))

    def end(self, topic: str) -> TopicEnd:
        """The latest settled offsets, with the id of the topic that they belong to."""

        def look() -> TopicEnd:
            found = self._describe(topic)
            return TopicEnd(id_of(found), self._list(found, OffsetSpec.LATEST, settled=True))

        return self._ask(f"look up topic {topic}", look)

    def partition_count(self, topic: str) -> int:
        return len(self._ask(f"look up topic {topic}", self._describe, topic)["partitions"])

    def topics(self) -> list[str]:
        """The topics that the user may describe."""
        return sorted(self._ask("list the topics", self._client.list_topics))

    def delete_topic(self, topic: str) -> None:
        self._ask(f"delete topic {topic}", self._delete, topic)

    def offsets(self, topic: str, at: Start, *, settled: bool = True) -> Offsets:
        """Each partition's first offset at or after `at`.

        The latest `settled` offset stops short of any transaction that is still open.
        """
        return self._ask(f"look up topic {topic}", self._offsets, topic, at, settled)

    def committed(self, topic: str, group: str) -> Offsets:
        """Offsets that were committed for an earlier topic of this name are left out."""
        commits = self.commits(topic, group)
        return self.identity(topic).own_offsets(commits) if commits else {}

    def commits(self, topic: str, group: str) -> Commits:
        found = self._admin.ask_coordinator(group, lambda admin: admin.list_group_offsets(group))
        return {
            at.partition: (commit.offset, commit.metadata)
            for at, commit in found[group].items()
            if at.topic == topic and commit.offset >= 0
        }

    def readers(self, topic: str, group: str) -> int:
        """How many members of `group` have partitions of `topic`."""
        found = self._admin.ask_coordinator(group, lambda admin: admin.describe_groups([group]))
        assignments = filter(
            None, (member["member_assignment"] for member in found[group]["members"])
        )
        return sum(
            any(
                each["topic"] == topic and each["partitions"]
                for each in assignment["assigned_partitions"]
            )
            for assignment in assignments
        )

    def size_limit(self, topic: str) -> int | None:
        """The topic's `max.message.bytes`; `None` if the user may not describe its configs."""
        limit = self._configs(topic, "max.message.bytes").get("max.message.bytes")
        return None if limit is None else int(limit)

    @cached_property
    def _cluster_id(self) -> str:
        return self._ask("describe the cluster", self._client.describe_cluster)["cluster_id"] or ""

    def _configs(self, topic: str, *names: str) -> Configs:
        """Empty if the user may not describe the topic's configs."""
        asked = [ConfigResource("TOPIC", topic, dict.fromkeys(names))]
        found = self._ask(
            f"look up topic {topic}", self._client.describe_configs, asked, False, "all"
        )
        values = {name: config["value"] for name, config in found["topic"][topic].items()}
        return {name: value for name, value in values.items() if value is not None}

    def _describe(self, topic: str) -> Any:
        (found,) = self._client.describe_topics([topic])
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        return found

    def _exists(self, topic: str) -> bool:
        try:
            self._describe(topic)
        except errors.UnknownTopicOrPartitionError:
            return False
        return True

    def _delete(self, topic: str) -> None:
        (answer,) = self._client.delete_topics([topic], raise_errors=False)["topics"]
        if answer["error_code"] not in (0, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(answer["error_code"])(topic)

    def _offsets(self, topic: str, at: Start, settled: bool) -> Offsets:
        if isinstance(at, datetime):
            # The end is looked up first: a message that arrives in between is then not skipped.
            ends = self._offsets(topic, "latest", settled)
            found = self._list(self._describe(topic), max(0, int(at.timestamp() * 1000)), settled)
            return {p: offset if offset >= 0 else ends.get(p, 0) for p, offset in found.items()}
        return self._list(
            self._describe(topic),
            OffsetSpec.EARLIEST if at == "earliest" else OffsetSpec.LATEST,
            settled,
        )

    def _list(self, topic: Any, spec: Any, settled: bool) -> Mapping[int, int]:
        isolation = IsolationLevel.READ_COMMITTED if settled else IsolationLevel.READ_UNCOMMITTED
        numbers = (entry["partition_index"] for entry in topic["partitions"])
        specs = {TopicPartition(topic["name"], number): spec for number in numbers}
        found = self._client.list_partition_offsets(specs, isolation, ANSWER_SECONDS * 1000)
        return {at.partition: entry.offset for at, entry in found.items()}


def id_of(described_topic: Any) -> str:
    return str(described_topic.get("topic_id") or "")
