"""Topics and offsets, through kafka-python's admin client."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, TypeVar

from kafka import IsolationLevel, KafkaAdminClient, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource

from fraudstream.deadline import close_soon, within
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import Offsets, StartOffsets, TopicIdentity
from fraudstream.kafka.kafka_python.connection import common_config, translated
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import (
    CHECKED_CONFIGS,
    CLUSTER_DEFAULT,
    REPLICAS,
    Configs,
    TopicSpec,
    topic_named,
)

log = logging.getLogger(__name__)

T = TypeVar("T")
Start = Literal["earliest", "latest"] | datetime

ANSWER_SECONDS = 10
REFUSED_SETTINGS = (
    errors.InvalidConfigurationError,
    errors.InvalidReplicationFactorError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
)


class TopicEnd(NamedTuple):
    topic_id: str
    offsets: Offsets


class Cluster:
    """Every call returns or raises `FraudstreamError` within seconds."""

    def __init__(self, settings: KafkaSettings, **admin_config: Any) -> None:
        self.settings = settings
        self._connect = partial(KafkaAdminClient, **common_config(settings), **admin_config)
        try:
            self._admin = self._group_admin = self._connect()
        except errors.KafkaError as error:
            from fraudstream.kafka.security.diagnosis import diagnose

            if cause := diagnose(settings):
                raise FraudstreamError(
                    f"cannot connect to Kafka at {settings.bootstrap}: {cause}"
                ) from error
            raise FraudstreamError(
                f"cannot reach Kafka at {settings.bootstrap}: check --bootstrap, "
                "or start a local one with: fraudstream broker"
            ) from error

    def close(self) -> None:
        for admin in {self._admin, self._group_admin}:
            close_soon(admin.close)

    def has_topic(self, topic: str) -> bool:
        return self._ask(f"look up topic {topic}", self._exists, topic)

    def ensure_topics(
        self,
        *topics: str | TopicSpec,
        configs: Mapping[str, str] = {},
        partitions: int | None = None,
    ) -> None:
        """Create those that are missing. An existing topic is never altered.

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
                self._ask(f"create topic {spec.name}", self._create, spec)

    def require_topic(self, spec: TopicSpec) -> None:
        """Create the topic if it is missing, and check that it keeps messages for long enough."""
        self.ensure_topics(spec)
        if spec.needed_ms:
            spec.check(self._configs(spec.name, *CHECKED_CONFIGS))

    def topic_id(self, topic: str) -> str:
        """It changes when the topic is deleted and created again. Old clusters give none."""
        return id_of(self._ask(f"look up topic {topic}", self._describe, topic))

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
        """Those that the user may describe."""
        return sorted(self._ask("list the topics", self._admin.list_topics))

    def delete_topic(self, topic: str) -> None:
        self._ask(f"delete topic {topic}", self._delete, topic)

    def offsets(self, topic: str, at: Start, *, settled: bool = True) -> Offsets:
        """Each partition's first offset at or after `at`.

        The latest `settled` offset stops short of any transaction that is still open.
        """
        return self._ask(f"look up topic {topic}", self._offsets, topic, at, settled)

    def committed(self, topic: str, group: str) -> Offsets:
        """Offsets that were committed for an earlier topic of this name are left out."""
        return self._valid(topic, self._commits(topic, group))

    def readers(self, topic: str, group: str) -> int:
        """How many members of `group` have partitions of `topic`."""
        found = self._ask_coordinator(group, lambda admin: admin.describe_groups([group]))
        shares = filter(None, (member["member_assignment"] for member in found[group]["members"]))
        return sum(
            any(
                each["topic"] == topic and each["partitions"]
                for each in share["assigned_partitions"]
            )
            for share in shares
        )

    def size_limit(self, topic: str) -> int | None:
        """The topic's `max.message.bytes`; `None` if the user may not describe its configs."""
        limit = self._configs(topic, "max.message.bytes").get("max.message.bytes")
        return None if limit is None else int(limit)

    def placement(
        self, topic: str, group: str | None, start: Start, *, skip_deleted: bool = False
    ) -> StartOffsets:
        """`start` places only a group that has committed nothing; others miss no partition.

        With `skip_deleted`, an offset that the topic no longer holds moves to the earliest.
        """
        identity = self.identity(topic)
        commits = {} if group is None else self._commits(topic, group)
        committed = self._valid(topic, commits)
        fresh = self.offsets(topic, "earliest" if commits else start)
        ends = self.offsets(topic, "latest", settled=False) if skip_deleted else {}
        moved = {
            (partition, offset): fresh[partition]
            for partition, offset in committed.items()
            if partition in ends and not fresh[partition] <= offset <= ends[partition]
        }
        return StartOffsets(fresh, moved, identity)

    @cached_property
    def _cluster_id(self) -> str:
        return self._ask("describe the cluster", self._admin.describe_cluster)["cluster_id"] or ""

    def _commits(self, topic: str, group: str) -> dict[int, Any]:
        found = self._ask_coordinator(group, lambda admin: admin.list_group_offsets(group))
        return {
            at.partition: commit
            for at, commit in found[group].items()
            if at.topic == topic and commit.offset >= 0
        }

    def _valid(self, topic: str, commits: Mapping[int, Any]) -> Offsets:
        identity = self.identity(topic) if commits else TopicIdentity()
        return {p: each.offset for p, each in commits.items() if identity.owns(each.metadata)}

    def _configs(self, topic: str, *names: str) -> Configs:
        """Empty if the user may not describe the topic's configs."""
        asked = [ConfigResource("TOPIC", topic, dict.fromkeys(names))]
        found = self._ask(
            f"look up topic {topic}", self._admin.describe_configs, asked, False, "all"
        )
        values = {name: config["value"] for name, config in found["topic"][topic].items()}
        return {name: value for name, value in values.items() if value is not None}

    def _ask(self, action: str, call: Callable[..., T], *arguments: Any) -> T:
        deadline = time.monotonic() + ANSWER_SECONDS

        def persist() -> T:
            while True:
                try:
                    return call(*arguments)
                except errors.KafkaError as error:
                    if not error.retriable or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

        with translated(f"{action} at {self.settings.bootstrap}"):
            return within(ANSWER_SECONDS + 1, persist)

    def _ask_coordinator(self, group: str, call: Callable[[Any], Any]) -> Any:
        """A client never forgets a group's coordinator, so after a failure a new one must ask."""

        def attempt() -> Any:
            admin = self._group_admin
            try:
                return call(admin)
            except errors.KafkaError as error:
                if error.retriable:
                    self._group_admin = self._connect()
                    if admin is not self._admin:
                        close_soon(admin.close)
                raise

        return self._ask(f"look up group {group}", attempt)

    def _describe(self, topic: str) -> Any:
        (found,) = self._admin.describe_topics([topic])
        if found["error_code"]:
            raise errors.for_code(found["error_code"])(topic)
        return found

    def _exists(self, topic: str) -> bool:
        try:
            self._describe(topic)
        except errors.UnknownTopicOrPartitionError:
            return False
        return True

    def _create(self, spec: TopicSpec) -> None:
        """Try the settings from best to plainest, until the cluster accepts one set of them."""
        refusals = []
        for replicas in dict.fromkeys((self._replicas(spec), CLUSTER_DEFAULT)):
            for configs in spec.choices():
                answer = self._request_topic(spec, replicas, configs)
                error = errors.for_code(answer["error_code"])
                if error in REFUSED_SETTINGS:
                    refusals.append(answer["error_message"] or error.message)
                    continue
                # The topic exists already if another process was quicker.
                if error not in (errors.NoError, errors.TopicAlreadyExistsError):
                    raise error(answer["error_message"])
                if refusals:
                    log.warning(
                        "the cluster refused some settings of topic %s (%s), so it has %s",
                        *(spec.name, "; ".join(dict.fromkeys(refusals)), listed(configs)),
                    )
                self._admin.wait_for_topics([spec.name])
                return
        raise FraudstreamError(
            f"the cluster at {self.settings.bootstrap} refuses to create topic {spec.name} "
            f"({refusals[-1]}): create it yourself, with {listed(spec.required)}"
        )

    def _replicas(self, spec: TopicSpec) -> int:
        """Kafka's own default is one replica, however many brokers there are."""
        brokers = len(self._admin.describe_cluster()["brokers"])
        if brokers == 1:
            return CLUSTER_DEFAULT
        trial = self._request_topic(spec, CLUSTER_DEFAULT, {}, validate_only=True)
        return CLUSTER_DEFAULT if trial.get("replication_factor", 1) > 1 else min(REPLICAS, brokers)

    def _request_topic(
        self, spec: TopicSpec, replicas: int, configs: Configs, validate_only: bool = False
    ) -> Any:
        wish = {
            "num_partitions": spec.partitions,
            "replication_factor": replicas,
            "configs": configs,
        }
        (answer,) = self._admin.create_topics(
            {spec.name: wish}, validate_only=validate_only, raise_errors=False
        )["topics"]
        return answer

    def _delete(self, topic: str) -> None:
        (answer,) = self._admin.delete_topics([topic], raise_errors=False)["topics"]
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
        found = self._admin.list_partition_offsets(specs, isolation, ANSWER_SECONDS * 1000)
        return {at.partition: entry.offset for at, entry in found.items()}


def id_of(described_topic: Any) -> str:
    return str(described_topic.get("topic_id") or "")


def listed(configs: Configs) -> str:
    return ", ".join(map("=".join, configs.items())) or "the cluster's default settings"
