"""Where Kafka is, and which topics to use."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fraudstream.errors import UsageError

if TYPE_CHECKING:
    from fraudstream.kafka.security.connection import Connection

Topic = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]


class KafkaSettings(BaseModel):
    """The Kafka options of every command."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    bootstrap: str = "localhost:9092"
    kafka_config: Path | None = None
    client: Literal["librdkafka", "kafka-python"] = "librdkafka"
    topic: Topic = "transactions"
    alerts_topic: Topic = "fraud-alerts"
    dead_letter_topic: Topic = "transactions-dead-letter"
    outcomes_topic: Topic = "transaction-outcomes"
    statistics_topic: Topic = "scorer-statistics"
    partitions: int = Field(default=6, ge=1, le=10_000)
    give_up_after: float = Field(default=120, ge=1, le=1_000_000)

    _connection: "Connection | None" = None

    @property
    def connection(self) -> "Connection | None":
        """What the `kafka_config` file said when these settings were made."""
        return self._connection

    def for_shadow(self) -> "KafkaSettings":
        """The settings of a challenger, which has its own topics for alerts and dead letters."""
        own = ("alerts_topic", "dead_letter_topic")
        return self.model_copy(update={name: f"{getattr(self, name)}-shadow" for name in own})

    @classmethod
    def resolve(cls, **given: Any) -> "KafkaSettings":
        """Take each setting from `given`, else its `FRAUDSTREAM_*` variable, else the default."""
        values: dict[str, Any] = {
            name: value
            for name in cls.model_fields
            if (value := os.environ.get(f"FRAUDSTREAM_{name.upper()}"))
        }
        values |= {name: value for name, value in given.items() if value is not None}
        try:
            return cls(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            place = "".join(f"--{str(name).replace('_', '-')}: " for name in fault["loc"])
            raise UsageError(place + fault["msg"].removeprefix("Value error, ")) from None

    @model_validator(mode="wrap")
    @classmethod
    def _with_file(cls, values: Any, validate: Callable[[Any], "KafkaSettings"]) -> "KafkaSettings":
        file = values.get("kafka_config") if isinstance(values, dict) else None
        if not isinstance(file, str | os.PathLike):
            return validate(values)

        from fraudstream.kafka.security.config_file import ConfigFile

        connection = ConfigFile(Path(file)).connection()
        if connection.bootstrap and "bootstrap" not in values:
            try:
                values = values | {"bootstrap": cls._addresses(connection.bootstrap)}
            except ValueError as error:
                raise UsageError(f"{file}: bootstrap.servers: {error}") from None
        settings = validate(values)
        settings._connection = connection
        return settings

    @field_validator("bootstrap")
    @classmethod
    def _addresses(cls, bootstrap: str) -> str:
        addresses = []
        for entry in bootstrap.split(","):
            address = entry.strip().rpartition("://")[2]
            if ":" not in address:
                address += ":9092"
            host, _, port = address.rpartition(":")
            if not (host and "@" not in host and port.isdecimal() and 0 < int(port) < 65536):
                raise ValueError("give HOST:PORT, or several with commas between them")
            addresses.append(address)
        return ",".join(addresses)

    @model_validator(mode="after")
    def _distinct_topics(self) -> "KafkaSettings":
        topics = [value for name, value in self if name.endswith("topic")]
        for topic in topics:
            if topics.count(topic) > 1:
                raise ValueError(f"the topic {topic} is given for two purposes; each needs its own")
        return self
