"""Finds the schema of each message in Avro's single-object encoding."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from fraudstream.batch.faults import Fault
from fraudstream.codecs.formats import AVRO_HEADER_BYTES, AVRO_MARKER
from fraudstream.codecs.parsed import Parsed, Wanted

if TYPE_CHECKING:
    from fraudstream.codecs.avro import AvroSchema

NewSchemas = Callable[[], Iterable["AvroSchema"]]


class AvroReader:
    """`new_schemas` is called, at most once a batch, when a fingerprint is not yet known."""

    marker = AVRO_MARKER

    def __init__(self, new_schemas: NewSchemas) -> None:
        self._new_schemas = new_schemas
        self._schemas: dict[bytes, AvroSchema] = {}
        self._ambiguous: set[bytes] = set()
        self._asked = False

    def start_batch(self) -> None:
        self._asked = False

    def read_many(self, values: Sequence[bytes | None], wanted: Wanted) -> Parsed | None:
        schema = self._schema_of(values[0] or b"")
        return None if schema is None else schema.read_many(values, schema.header, wanted)

    def read_one(self, value: bytes) -> dict[str, Any] | Fault:
        if schema := self._schema_of(value):
            return schema.read_one(value, AVRO_HEADER_BYTES)
        fingerprint = value[len(AVRO_MARKER) : AVRO_HEADER_BYTES].hex()
        if value[:AVRO_HEADER_BYTES] in self._ambiguous:
            detail = (
                f"two Avro schemas on TOPIC-schemas have fingerprint {fingerprint}, but different "
                "logical types: give the newer record another name"
            )
        else:
            detail = f"no Avro schema with fingerprint {fingerprint} can be read from TOPIC-schemas"
        return Fault("unknown-schema", detail)

    def _schema_of(self, value: bytes) -> "AvroSchema | None":
        header = value[:AVRO_HEADER_BYTES]
        if header not in self._schemas and not self._asked:
            self._asked = True
            for schema in self._new_schemas():
                self._add(schema)
        return None if header in self._ambiguous else self._schemas.get(header)

    def _add(self, schema: "AvroSchema") -> None:
        """The fingerprint leaves out logical types, so two decimal scales can share one."""
        known = self._schemas.get(schema.header)
        if known is None or not known.logical_types:
            self._schemas[schema.header] = schema
        elif schema.logical_types and schema.logical_types != known.logical_types:
            self._ambiguous.add(schema.header)
