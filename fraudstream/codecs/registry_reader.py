"""Reads messages with Confluent's framing: a zero byte, a schema's id, and the record."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fraudstream.batch.faults import Fault
from fraudstream.codecs.formats import REGISTRY_HEADER_BYTES, REGISTRY_MARKER
from fraudstream.codecs.json import read_object
from fraudstream.codecs.parsed import Parsed, UnreadableSchema, Wanted

NO_REGISTRY = Fault(
    "unknown-schema",
    "the message begins with a zero byte, as those with a registered schema do: "
    "give --schema-registry URL",
)


class RegisteredSchema(NamedTuple):
    kind: str
    """AVRO, PROTOBUF or JSON."""
    text: str
    references: Mapping[str, str]
    """The texts of the schemas that it uses, by name. Each comes after those that it uses."""


FindSchema = Callable[[int], RegisteredSchema | Fault]
"""It may block or raise while the registry is down. A fault is the registry's definite answer."""


class RecordReader(Protocol):
    def read_one(self, message: bytes, start: int) -> dict[str, Any] | Fault: ...

    def read_many(
        self, values: Sequence[bytes | None], header: bytes, wanted: Wanted
    ) -> Parsed | None: ...


class JsonRecords:
    """JSON needs no schema to be read, and the model's columns are validated anyway."""

    def read_one(self, message: bytes, start: int) -> dict[str, Any] | Fault:
        return read_object(message[start:])

    def read_many(self, values: object, header: bytes, wanted: object) -> None:
        return None


class RegistryReader:
    """Each message is read with the schema that wrote it, so schemas may change at any offset."""

    marker = REGISTRY_MARKER

    def __init__(self, find_schema: FindSchema | None) -> None:
        self._find_schema = find_schema
        self._readers: dict[bytes, RecordReader | Fault] = {}
        self._missing: dict[bytes, Fault] = {}

    def start_batch(self) -> None:
        self._missing = {}

    def read_many(self, values: Sequence[bytes | None], wanted: Wanted) -> Parsed | None:
        header = (values[0] or b"")[:REGISTRY_HEADER_BYTES]
        reader = self._reader_of(header)
        return None if isinstance(reader, Fault) else reader.read_many(values, header, wanted)

    def read_one(self, value: bytes) -> dict[str, Any] | Fault:
        reader = self._reader_of(value[:REGISTRY_HEADER_BYTES])
        if isinstance(reader, Fault):
            return reader
        return reader.read_one(value, REGISTRY_HEADER_BYTES)

    def _reader_of(self, header: bytes) -> RecordReader | Fault:
        if known := self._readers.get(header) or self._missing.get(header):
            return known
        if len(header) < REGISTRY_HEADER_BYTES:
            return Fault("not-json", "not one JSON object: it begins with a zero byte")
        if self._find_schema is None:
            return NO_REGISTRY
        schema_id = int.from_bytes(header)
        found = self._find_schema(schema_id)
        if isinstance(found, Fault):
            self._missing[header] = found
            return found
        try:
            self._readers[header] = _reader_for(found)
        except UnreadableSchema as error:
            detail = f"schema {schema_id} of the Schema Registry cannot be used: {error}"
            self._readers[header] = Fault("unknown-schema", detail)
        return self._readers[header]


def _reader_for(schema: RegisteredSchema) -> RecordReader:
    if schema.kind == "AVRO":
        from fraudstream.codecs.avro import AvroSchema

        return AvroSchema(schema.text, list(schema.references.values()))
    if schema.kind == "PROTOBUF":
        from fraudstream.codecs.protobuf import ProtobufSchema

        return ProtobufSchema(schema.text, schema.references)
    if schema.kind == "JSON":
        return JsonRecords()
    raise UnreadableSchema("it is not Avro, Protobuf or JSON Schema")
