"""How a message shows its format. JSON cannot begin with Avro's marker, which is not UTF-8."""

AVRO_MARKER = b"\xc3\x01"
AVRO_HEADER_BYTES = 10
"""The marker and the schema's fingerprint."""

REGISTRY_MARKER = b"\0"
REGISTRY_HEADER_BYTES = 5
"""Confluent's framing: the marker, and the id of the schema in the Schema Registry."""


def registry_header(schema_id: int) -> bytes:
    return REGISTRY_MARKER + schema_id.to_bytes(4)
