"""An Avro record's schema, and how its messages are read after their header."""

import io
import json
import re
from collections.abc import Sequence
from typing import Any, cast

import fastavro
import numpy as np
from fastavro.schema import fingerprint, to_parsing_canonical_form
from numpy.typing import NDArray

from fraudstream.batch.faults import MESSAGE_LIMIT, Fault
from fraudstream.codecs.avro_columns import FlatRecord, flat_fields
from fraudstream.codecs.avro_logical import OURS, with_conversion
from fraudstream.codecs.formats import AVRO_MARKER
from fraudstream.codecs.parsed import Parsed, UnreadableSchema, Wanted
from fraudstream.errors import UsageError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
DEEPEST = 32


class AvroSchema:
    def __init__(self, text: str | bytes, references: Sequence[str] = ()) -> None:
        """`references` define the named types that `text` uses, each after those that it needs.

        Raises `UnreadableSchema`.
        """
        try:
            named: dict[str, Any] = {}
            for each in (*references, text):
                parsed = fastavro.parse_schema(json.loads(each), named, _ignore_default_error=True)
            resolver = _Resolver(named)
            record = resolver.resolve(parsed)
            if not isinstance(record, dict) or record["type"] != "record":
                raise UnreadableSchema("it is not a record")
            self._parsed = fastavro.parse_schema(record)
            self.text: str = to_parsing_canonical_form(record)
        except UnreadableSchema:
            raise
        except Exception as error:  # For a malformed schema, fastavro raises any error.
            raise UnreadableSchema("it is not a valid Avro schema") from error
        self.logical_types = resolver.logical_types
        """The logical types are not part of `text` or of the fingerprint."""
        self.header = AVRO_MARKER + bytes.fromhex(fingerprint(self.text, "CRC-64-AVRO"))
        """What its messages begin with in the single-object encoding."""
        fields = flat_fields(record)
        self._flat = FlatRecord(fields) if fields else None

    @classmethod
    def of(
        cls, numbers: Sequence[str], texts: Sequence[str], sparse: Sequence[str] = ()
    ) -> "AvroSchema":
        """The `sparse` numbers come last, and may be null."""
        for name in (*numbers, *texts, *sparse):
            if not NAME.fullmatch(name):
                raise UsageError(
                    f"Avro allows only letters, digits and _ in a name, so not column '{name}': "
                    "rename it, --drop it, or send JSON"
                )
        fields: list[dict[str, Any]] = [{"name": name, "type": "double"} for name in numbers]
        fields += [{"name": name, "type": "string"} for name in texts]
        fields += [{"name": name, "type": ["null", "double"]} for name in sparse]
        record = {"type": "record", "name": "fraudstream.Transaction", "fields": fields}
        return cls(json.dumps(record))

    def read_one(self, message: bytes, start: int) -> dict[str, Any] | Fault:
        """The record that begins at `start`, and must end where the message does."""
        body = io.BytesIO(message)
        body.seek(start)
        try:
            record = fastavro.schemaless_reader(body, self._parsed, None, False, False, "replace")
        except Exception:  # For a malformed record, fastavro raises any error.
            return Fault("not-avro", "not one Avro record: it is cut short or damaged")
        if body.read(1):
            return Fault("not-avro", "not one Avro record: bytes follow its last field")
        return cast(dict[str, Any], record)

    def read_many(
        self, values: Sequence[bytes | None], header: bytes, wanted: Wanted
    ) -> Parsed | None:
        """Read the messages that begin with `header` at once. `None` if the record is not flat."""
        return self._flat.read(values, header, wanted) if self._flat else None


class _Resolver:
    """Makes one schema that stands alone, from a schema and the named types that it uses.

    It refuses the schemas with which a short message could hang or crash the reader: those that
    nest without end, and those that repeat values which take no bytes.
    """

    def __init__(self, named: dict[str, Any]) -> None:
        self._named = named
        self._depths: dict[str, int] = {}
        """How many levels each finished named type has below it."""
        self._empty = {"null"}
        """The names of the types that take no bytes."""
        self._open: set[str] = set()
        self.logical_types: list[tuple[int, object]] = []
        self._count = 0

    def resolve(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self.resolve, schema))
        if isinstance(schema, dict) and schema["type"] in ("array", "map"):
            key = "items" if schema["type"] == "array" else "values"
            inner = self.resolve(schema[key])
            if key == "items" and self._is_empty(inner):
                raise UnreadableSchema("it has an array of values that take no bytes")
            return {"type": schema["type"], key: inner}
        if isinstance(schema, str) and schema in self._named and schema not in self._depths:
            schema = self._named[schema]
        self._count += 1
        if isinstance(schema, str):
            return schema
        if schema["type"] == "record":
            return self._record(schema)
        if schema["type"] == "error" or schema.get("symbols") == []:
            raise ValueError("no message can have such a type")
        if schema["type"] in ("enum", "fixed"):
            self._depths[schema["name"]] = 0
            if not 0 < schema.get("size", 1) <= MESSAGE_LIMIT:
                raise UnreadableSchema("it has a fixed type of an impossible size")
        converted = with_conversion(schema)
        if OURS in converted:
            self.logical_types.append((self._count, converted[OURS]))
        return converted

    def _record(self, schema: dict[str, Any]) -> dict[str, Any]:
        name = schema["name"]
        if name in self._open:
            raise UnreadableSchema("it has a record that contains itself")
        self._open.add(name)
        types = {field["name"]: self.resolve(field["type"]) for field in schema["fields"]}
        if len(types) != len(schema["fields"]):
            raise UnreadableSchema("it has two fields with one name")
        self._depths[name] = depth = 1 + max(map(self._depth, types.values()), default=0)
        if depth > DEEPEST:
            raise UnreadableSchema(f"it is nested more than {DEEPEST} levels deep")
        if all(map(self._is_empty, types.values())):
            if depth > 1:
                raise UnreadableSchema("it has nested records that take no bytes")
            self._empty.add(name)
        fields = [{"name": field, "type": kind} for field, kind in types.items()]
        return {"type": "record", "name": name, "fields": fields}

    def _is_empty(self, schema: Any) -> bool:
        return not isinstance(schema, list) and _name_of(schema) in self._empty

    def _depth(self, schema: Any) -> int:
        if isinstance(schema, list):
            return max(map(self._depth, schema), default=0)
        if isinstance(schema, dict) and schema["type"] in ("array", "map"):
            return 1 + self._depth(schema.get("items", schema.get("values")))
        return self._depths.get(_name_of(schema), 0)


def _name_of(schema: str | dict[str, Any]) -> str:
    if isinstance(schema, str):
        return schema
    return str(schema["name" if schema["type"] in ("record", "enum", "fixed") else "type"])


def avro_sparse(numbers: NDArray[np.float64]) -> list[bytes]:
    """Encode each number as a union of null and double. NaN becomes null."""
    tagged = np.empty(len(numbers), [("branch", "u1"), ("number", "<f8")])
    tagged["branch"], tagged["number"] = 2, numbers
    cells = tagged.view("V9").astype(object)
    cells[np.isnan(numbers)] = b"\0"
    return list(cells)


def avro_string(text: str) -> bytes:
    """
    >>> avro_string("é"), avro_string("a" * 64)[:3]
    (b'\\x04\\xc3\\xa9', b'\\x80\\x01a')
    """
    content = text.encode()
    length, prefix = len(content) << 1, bytearray()
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    prefix.append(length)
    return bytes(prefix) + content
