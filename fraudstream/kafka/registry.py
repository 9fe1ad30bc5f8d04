"""What scorers and replays need of a Schema Registry. Its client is loaded at the first use."""

import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from fraudstream.batch.faults import Fault
from fraudstream.codecs.registry_reader import NO_REGISTRY, RegisteredSchema
from fraudstream.kafka.interface import RetriableError
from fraudstream.kafka.settings import KafkaSettings

if TYPE_CHECKING:
    from fraudstream.kafka.librdkafka.registry import RegistryClient

MISSING_SECONDS = 10
"""How long the registry is not asked again about an id that it does not have."""
PAUSE_SECONDS = 0.05
"""The least time between a request for a missing id and the next request."""
USUAL_IDS = 1 << 24
"""Registries count their ids up from 1 or 100,001. Random bytes nearly always give a larger id."""
UNUSUAL_REQUESTS = 10
"""Larger ids are not looked up while this many ids are known to be missing."""
LARGEST_ID = (1 << 31) - 1


def has_registry(settings: KafkaSettings, url: str | None) -> bool:
    """Whether the option, whose value is `url`, or the properties file names a registry."""
    in_file = settings.connection.registry if settings.connection else ()
    return bool(url) or any(entry.name == "url" for entry in in_file)


def register_schema(settings: KafkaSettings, url: str | None, text: str) -> int:
    """Register an Avro schema for the transactions topic's values, and return its id."""
    with closing(_open_client(settings, url)) as client:
        return client.register_avro(f"{settings.topic}-value", text)


class SchemaFinder:
    """Looks up schemas for a scorer. It waits in an outage, and seldom asks for a bad id."""

    def __init__(
        self, settings: KafkaSettings, url: str | None, wait: Callable[[RetriableError], None]
    ) -> None:
        """`wait` is called between two attempts, and raises when it is time to give up."""
        self._settings, self._url, self._wait = settings, url, wait
        self._client: RegistryClient | None = None
        self._missing_until: dict[int, float] = {}
        self._next_request = 0.0

    def find(self, schema_id: int) -> RegisteredSchema | Fault:
        if not has_registry(self._settings, self._url):
            return NO_REGISTRY
        missing, now = self._missing_until, time.monotonic()
        while missing and missing[oldest := next(iter(missing))] <= now:
            del missing[oldest]
        is_unusual = schema_id >= USUAL_IDS and len(missing) >= UNUSUAL_REQUESTS
        if is_unusual or schema_id > LARGEST_ID:
            detail = "the message begins with a zero byte, but no likely schema id follows it"
            return Fault("unknown-schema", detail)
        if schema_id not in missing:
            time.sleep(max(0, self._next_request - now))
            if schema := self._request(schema_id):
                return schema
            missing[schema_id] = time.monotonic() + MISSING_SECONDS
            self._next_request = time.monotonic() + PAUSE_SECONDS
        detail = f"the Schema Registry has no schema {schema_id}, or lacks one that it refers to"
        return Fault("unknown-schema", detail)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _request(self, schema_id: int) -> RegisteredSchema | None:
        self._client = self._client or _open_client(self._settings, self._url)
        while True:
            try:
                return self._client.schema(schema_id)
            except RetriableError as error:
                self._wait(error)


def _open_client(settings: KafkaSettings, url: str | None) -> "RegistryClient":
    from fraudstream.kafka.librdkafka.registry import RegistryClient
    from fraudstream.kafka.security.registry import registry_connection

    return RegistryClient(registry_connection(url, settings.connection))
