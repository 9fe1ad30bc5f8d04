"""The settings of every topic that fraudstream creates, and what it needs of an existing one."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from fraudstream.features.spec import HistorySpec, WindowSpec

log = logging.getLogger(__name__)

Configs = Mapping[str, str]

CLUSTER_DEFAULT = -1
UNLIMITED = -1
REPLICAS = 3
"""For a new topic on a cluster whose own default is a single replica."""

DAY_MS = 86_400_000
COMPACTED = {"cleanup.policy": "compact"}
CHECKED_CONFIGS = ("cleanup.policy", "retention.ms", "retention.bytes")


@dataclass(frozen=True)
class TopicSpec:
    """How to create a topic, and how long it must keep its messages."""

    name: str
    partitions: int = CLUSTER_DEFAULT
    required: Configs = field(default_factory=dict)
    optional: Configs = field(default_factory=dict)
    """Settings that are left out if the cluster refuses them."""
    retentions_ms: tuple[int, ...] = ()
    """The topic gets the first of these that the cluster accepts, or else the cluster's default."""
    needed_ms: int = 0
    """With a shorter retention, `harm` follows. `UNLIMITED` asks for compaction."""
    harm: str = ""
    harm_is_fatal: bool = False

    def choices(self) -> Iterator[Configs]:
        """The settings to create the topic with, best first. Managed clusters refuse some."""
        for retention in (*({"retention.ms": str(ms)} for ms in self.retentions_ms), {}):
            if self.optional:
                yield {**self.optional, **retention, **self.required}
            yield {**retention, **self.required}

    def check(self, configs: Configs) -> None:
        """Raise or warn if a topic with these settings deletes messages that are still needed."""
        if "cleanup.policy" not in configs:
            log.info(
                "cannot check the settings of topic %s, because this user may not describe them; "
                "make sure that it has %s",
                *(self.name, self._remedy),
            )
            return
        if "delete" not in configs["cleanup.policy"]:
            return
        kept_ms = int(configs.get("retention.ms", UNLIMITED))
        kept_bytes = int(configs.get("retention.bytes", UNLIMITED))
        if kept_ms >= 0 and (self.needed_ms == UNLIMITED or kept_ms < self.needed_ms):
            problem = (
                f"topic {self.name} deletes messages after {kept_ms / DAY_MS:.3g} days, so "
                f"{self.harm}: set {self._remedy} on that topic"
            )
            if self.harm_is_fatal:
                raise FraudstreamError(problem)
            log.warning("%s", problem)
        elif kept_bytes >= 0:
            log.warning(
                "topic %s deletes messages when a partition holds %s bytes; if that happens, %s: "
                "set retention.bytes=-1 on that topic",
                *(self.name, f"{kept_bytes:,}", self.harm),
            )

    @property
    def _remedy(self) -> str:
        if self.needed_ms == UNLIMITED:
            return "cleanup.policy=compact"
        return f"retention.ms={self.needed_ms} ({self.needed_ms / DAY_MS:.3g} days) or more"


def transactions_topic(
    settings: KafkaSettings, history: "HistorySpec | WindowSpec | None"
) -> TopicSpec:
    """A group that is running has its history in the state topic; only a new one needs this one."""
    if history is None:
        return TopicSpec(settings.topic, settings.partitions)
    needed_ms = round(history.longest * 1000)
    return TopicSpec(
        settings.topic,
        settings.partitions,
        retentions_ms=(needed_ms + 7 * DAY_MS, needed_ms),
        needed_ms=needed_ms,
        harm="a new group or a shadow cannot load all the history that the model needs",
    )


def outcomes_topic(
    settings: KafkaSettings, history: "HistorySpec | WindowSpec | None"
) -> TopicSpec:
    """Scorers read all of it after each restart, so it must outlast the model's windows."""
    needed_ms = 0 if history is None else round(history.longest * 1000)
    # 90 days is the most that Event Hubs allows.
    retentions_ms = {120 * DAY_MS, 90 * DAY_MS}
    if needed_ms:
        retentions_ms |= {needed_ms + 7 * DAY_MS, needed_ms}
    return TopicSpec(
        settings.outcomes_topic,
        retentions_ms=tuple(ms for ms in sorted(retentions_ms, reverse=True) if ms >= needed_ms),
        needed_ms=needed_ms,
        harm="the scores after a restart would lack outcomes that the model needs",
        harm_is_fatal=True,
    )


def schemas_topic(settings: KafkaSettings) -> TopicSpec:
    return TopicSpec(
        f"{settings.topic}-schemas",
        # A producer may give all its schemas one key, and compaction would keep only the last.
        optional=COMPACTED | {"min.compaction.lag.ms": str(100 * 365 * DAY_MS)},
        needed_ms=UNLIMITED,
        harm="scorers cannot read Avro messages that are older than that",
    )


def rejected_alerts_topic(settings: KafkaSettings) -> TopicSpec:
    return TopicSpec(
        f"{settings.alerts_topic}-rejected",
        partitions=1,
        required=COMPACTED,
        needed_ms=UNLIMITED,
        harm="alerts that a webhook has rejected are lost after that time",
    )


def token_key_topic(settings: KafkaSettings) -> TopicSpec:
    """It is not named after the alerts topic, so that no prefixed ACL for that one includes it."""
    return TopicSpec(
        f"{settings.topic}-token-key",
        partitions=1,
        required=COMPACTED,
        needed_ms=UNLIMITED,
        harm="the entity tokens in alerts change after that time",
    )


def cases_topic(settings: KafkaSettings) -> TopicSpec:
    return TopicSpec(
        f"{settings.topic}-cases",
        partitions=1,
        required=COMPACTED,
        needed_ms=UNLIMITED,
        harm="open cases would be lost",
        harm_is_fatal=True,
    )


def state_topic(name: str, partitions: int) -> TopicSpec:
    return TopicSpec(
        name,
        partitions,
        required=COMPACTED,
        # Only closed segments are compacted, so small ones keep a restore short. This is the
        # smallest size that Confluent Cloud accepts.
        optional={"segment.bytes": str(50 << 20)},
        needed_ms=UNLIMITED,
        harm="the scores after a restart would lack part of each card's history",
        harm_is_fatal=True,
    )


def topic_named(settings: KafkaSettings, name: str) -> TopicSpec:
    """For a caller without a model.

    The topics of alerts, dead letters and statistics take all of the cluster's defaults.
    """
    special = (
        transactions_topic(settings, None),
        outcomes_topic(settings, None),
        schemas_topic(settings),
    )
    return next((spec for spec in special if spec.name == name), TopicSpec(name))
