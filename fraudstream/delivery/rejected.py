"""The topic that keeps the alerts that a receiver has rejected."""

from contextlib import closing, suppress
from typing import Literal

from pydantic import BaseModel, ValidationError

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.interface import Writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.reading import open_topic
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.kafka.subscription import StoredAlert, read_alert
from fraudstream.kafka.topics import rejected_alerts_topic
from fraudstream.messages.record import Record


class Key(BaseModel, frozen=True):
    """The message's value is the stored alert, or is empty once that has been delivered."""

    format_version: Literal[1] = 1
    group: str
    alert_id: str


class RejectedAlerts:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._spec = rejected_alerts_topic(settings)
        self._writer: Writer | None = None
        self.topic = self._spec.name

    def require_topic(self) -> None:
        with closing(Cluster(self._settings)) as cluster:
            cluster.require_topic(self._spec)

    def add(self, group: str, stored: StoredAlert) -> None:
        """Returns only when Kafka has the alert."""
        self._write(Key(group=group, alert_id=stored.alert.alert_id), stored.body)

    def remove(self, group: str, stored: StoredAlert) -> None:
        self._write(Key(group=group, alert_id=stored.alert.alert_id), b"")

    def read(self, group: str | None, min_score: float = 0.0) -> list[StoredAlert]:
        """The alerts that still wait, oldest first. `None` gives those of every group."""
        latest: dict[Key, Record] = {}
        with closing(Cluster(self._settings)) as cluster:
            if not cluster.has_topic(self.topic):
                return []
            with open_topic(cluster, self.topic) as reader:
                for batch in reader.read_to(cluster.offsets(self.topic, "latest")):
                    latest |= {_read_key(record): record for record in batch.records()}
        return [
            StoredAlert(alert, record)
            for key, record in latest.items()
            if record.value and group in (None, key.group)
            if (alert := read_alert(record)) and alert.score >= min_score
        ]

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _write(self, key: Key, value: bytes) -> None:
        self._writer = self._writer or open_writer(self._settings, self.topic)
        self._writer.send([key.model_dump_json().encode()], [value])
        self._writer.flush()


def _read_key(record: Record) -> Key:
    with suppress(ValidationError):
        return Key.model_validate_json(record.key or b"")
    raise FraudstreamError(
        f"cannot read the key of the rejected alert at {record.place}: "
        "if a newer version wrote it, upgrade fraudstream"
    )
