"""How a message shows its format. JSON cannot begin with Avro's marker, which is not UTF-8."""

AVRO_MARKER = b"\xc3\x01"
AVRO_HEADER_BYTES = 10
"""The marker and the schema's fingerprint."""
