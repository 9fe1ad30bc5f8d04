"""Chooses the cluster, the topics and the scorers to test: new ones, or those of the user."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from fraudstream.errors import UsageError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.topics import schemas_topic
from fraudstream_console.loadtest import topics
from fraudstream_console.loadtest.scorers import ScorerProcesses
from fraudstream_console.printing.terminal import say
from fraudstream_consumer.scorer import ScoreOptions


@dataclass(frozen=True)
class Target:
    cluster: Cluster
    group: str
    scorers: ScorerProcesses | None
    """`None` if the user runs them."""
    dead_letter_topic: str | None


@dataclass(frozen=True)
class TargetOptions:
    """What the user asked for. Raises `UsageError` if that could touch a live topic."""

    settings: KafkaSettings
    named: Mapping[str, str]
    """The topics given as options. Those from variables are in `settings`, and are not used."""
    group: str | None
    workers: int | None
    model_file: Path | None
    publishes_schema: bool
    rules_file: Path | None = None

    def __post_init__(self) -> None:
        if not (self.named or self.group):
            if (self.workers or 1) > self.settings.partitions:
                raise UsageError(
                    f"{self.workers} workers cannot share {self.settings.partitions} partitions: "
                    "raise --partitions"
                )
            return
        topics.check_named(self.named)
        if self.local:
            raise UsageError("you named topics but no Kafka cluster: give --bootstrap")
        if self.workers:
            raise UsageError("--workers starts scorers on topics of its own: name no topic with it")

    @property
    def local(self) -> bool:
        return not {"bootstrap", "kafka_config"} & self.settings.model_fields_set

    def open(self, stack: ExitStack, run: str) -> Target:
        """What this starts or creates is gone when `stack` closes."""
        target = (
            self._existing_scorers(stack)
            if self.named
            else self._new_scorers(stack, f"fraudstream-{run}")
        )
        settings = target.cluster.settings
        say(f"Kafka at {settings.bootstrap}: topic {settings.topic}, group {target.group}")
        return target

    def _existing_scorers(self, stack: ExitStack) -> Target:
        cluster = stack.enter_context(closing(Cluster(self.settings)))
        topics.require_idle(cluster, self.named)
        schemas = schemas_topic(self.settings).name
        if self.publishes_schema and not cluster.has_topic(schemas):
            stack.enter_context(topics.removing(cluster, schemas))
        group = self.group or ScoreOptions.group
        return Target(cluster, group, None, self.named.get("dead_letter_topic"))

    def _new_scorers(self, stack: ExitStack, group: str) -> Target:
        changes = topics.own_topics(group)
        if self.local:
            from fraudstream_console.broker import local_broker

            changes["bootstrap"] = stack.enter_context(local_broker()).bootstrap
        settings = self.settings.model_copy(update=changes)
        cluster = stack.enter_context(closing(Cluster(settings)))
        stack.enter_context(topics.removing(cluster, f"{group}-*"))
        topics.create_own(cluster)
        scorers = ScorerProcesses(
            settings, group, self.model_file, self.workers or 1, self.rules_file
        )
        return Target(cluster, group, scorers, settings.dead_letter_topic)
