"""Requests to a Schema Registry, through Confluent's client."""

import importlib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from fraudstream.codecs.registry_reader import RegisteredSchema
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import RetriableError
from fraudstream.kafka.security.connection import ssl_context
from fraudstream.kafka.security.registry import RegistryConnection

REQUEST_SECONDS = 5
NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes for a missing subject, version and schema. A proxy's 404 has none."""
REFUSED_SCHEMA = {409: "is not compatible with the subject's earlier schemas", 422: "is refused"}


class RegistryClient:
    """Each call makes one attempt, and raises `RetriableError` unless it gets a definite answer.

    No error quotes the server's answer, because that may repeat the credentials.
    """

    def __init__(self, connection: RegistryConnection) -> None:
        self.name = f"the Schema Registry at {','.join(connection.urls)}"
        self._client = SchemaRegistryClient({"url": ",".join(connection.urls), "max.retries": 0})
        # The client takes certificates only as PEM files, so it gets a session with our TLS.
        self._client.close()
        self._client._rest_client.session = httpx2.Client(
            verify=ssl_context(connection.tls),
            auth=connection.user_info,
            headers={"Authorization": f"Bearer {connection.token}"} if connection.token else None,
            timeout=REQUEST_SECONDS,
        )

    def close(self) -> None:
        self._client.close()

    def schema(self, schema_id: int) -> RegisteredSchema | None:
        """`None` if the registry says that it lacks the schema, or one that it refers to."""
        with self._explained():
            try:
                schema = self._client.get_schema(schema_id, fmt="serialized")
                if not schema.schema_str:
                    raise ValueError("the answer has no schema")
                references: dict[str, str] = {}
                self._add_references(schema, references, set())
            except SchemaRegistryError as error:
                if error.error_code in NOT_FOUND:
                    return None
                raise
        if schema.schema_type == "PROTOBUF":
            # This import defines Google's and Confluent's well-known types.
            importlib.import_module("confluent_kafka.schema_registry.protobuf")
        return RegisteredSchema(schema.schema_type or "AVRO", schema.schema_str, references)

    def register_avro(self, subject: str, text: str) -> int:
        """Returns the schema's id. A schema that is registered already keeps its id."""
        with self._explained():
            try:
                return self._client.register_schema(subject, Schema(text, "AVRO"))
            except SchemaRegistryError as error:
                if error.http_status_code not in REFUSED_SCHEMA:
                    raise
                problem = REFUSED_SCHEMA[error.http_status_code]
        raise FraudstreamError(
            f"the schema of these columns {problem} under subject {subject} of {self.name}: "
            "use another --topic, or change the subject's settings"
        )

    def _add_references(self, schema: Schema, texts: dict[str, str], seen: set[str]) -> None:
        for reference in schema.references or ():
            if (name := str(reference.name)) not in seen:
                seen.add(name)
                subject, version = str(reference.subject), reference.version or -1
                used = self._client.get_version(subject, version, True, "serialized").schema
                self._add_references(used, texts, seen)
                texts[name] = used.schema_str or ""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # For an unexpected answer, the client raises any error.
            raise RetriableError(f"{self.name} {_problem(error)}") from None


def _problem(error: BaseException) -> str:
    if isinstance(error, SchemaRegistryError):
        status = error.http_status_code
        if status in (401, 403):
            return (
                f"refuses our credentials (HTTP {status}): "
                "check basic.auth.user.info in --kafka-config, and that user's permissions"
            )
        if status == 429 or status >= 500:
            return f"is not working (HTTP {status})"
        return f"does not answer as a registry does (HTTP {status}): check its URL"
    if not isinstance(error, httpx2.TransportError):
        return "does not answer as a registry does: check its URL"
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if cause is None or isinstance(error, httpx2.TimeoutException):
        return "cannot be reached"
    return f"cannot be reached over TLS ({cause.reason}): check schema.registry.ssl.* settings"
