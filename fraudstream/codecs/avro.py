"""Transactions in Avro's single-object encoding: a marker, the schema's fingerprint, the record.

Schemas that begin with their doubles put them at one place in every message, so a whole batch of
them is read with a few array operations. fastavro reads any other message.
"""

import io
import json
import re
from collections.abc import Sequence
from typing import Any, cast

import fastavro
import numpy as np
from fastavro.schema import fingerprint, to_parsing_canonical_form
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fraudstream.batch.batch import Indexes
from fraudstream.batch.faults import MESSAGE_LIMIT
from fraudstream.batch.paths import ColumnPath
from fraudstream.codecs.formats import AVRO_HEADER_BYTES, AVRO_MARKER
from fraudstream.codecs.parsed import ABSENT, Parsed, Wanted
from fraudstream.errors import UsageError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
PRIMITIVES = {"null", "boolean", "int", "long", "float", "double", "string"}


class AvroSchema:
    """A flat record: each field is a primitive or a union of them."""

    def __init__(self, text: str | bytes) -> None:
        """Raises `ValueError` for anything else."""
        try:
            self.text: str = to_parsing_canonical_form(json.loads(text))
            canonical = json.loads(self.text)
            self._types = {field["name"]: field["type"] for field in canonical["fields"]}
            unions = (kind if isinstance(kind, list) else [kind] for kind in self._types.values())
            flat = all(set(union) <= PRIMITIVES for union in unions)
            self._parsed = fastavro.parse_schema(canonical)
        except Exception as error:  # fastavro raises whatever a malformed schema trips over
            raise ValueError("not a flat Avro record") from error
        if not flat or len(self._types) != len(canonical["fields"]):
            raise ValueError("not a flat Avro record")
        self.header = AVRO_MARKER + bytes.fromhex(fingerprint(self.text, "CRC-64-AVRO"))
        kinds = list(self._types.values())
        doubles = kinds.count("double")
        self.names = tuple(self._types)
        self._is_fixed = kinds == ["double"] * doubles + ["string"] * (len(kinds) - doubles)
        self._doubles, self._texts = self.names[:doubles], self.names[doubles:]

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

    def fields(self, message: bytes) -> dict[str, Any]:
        """Raises `ValueError` unless the message is exactly one record."""
        body = io.BytesIO(message)
        body.seek(AVRO_HEADER_BYTES)
        try:
            record = fastavro.schemaless_reader(body, self._parsed, None, False, False, "replace")
        except Exception as error:  # As above, for a malformed record.
            raise ValueError("it is cut short or damaged") from error
        if body.read(1):
            raise ValueError("bytes follow its last field")
        return cast(dict[str, Any], record)

    def read_many(self, values: Sequence[bytes | None], wanted: Wanted) -> Parsed | None:
        """Read all messages at once, or give `None`."""
        numbers, keys = wanted.numbers, wanted.top_keys(self.names)
        if not self._is_fixed or not all(keys.get(name) in self._doubles for name in numbers):
            return None
        messages = cast(Sequence[bytes], values)
        try:
            sizes = np.fromiter(map(len, messages), np.intp, len(messages))
        except TypeError:  # One of them is a tombstone.
            return None
        width = AVRO_HEADER_BYTES + 8 * len(self._doubles)
        if sizes.min() < width or sizes.max() > MESSAGE_LIMIT:
            return None
        content, ends = b"".join(messages), sizes.cumsum()
        octets = np.frombuffer(content, np.uint8)
        edges = [ends - sizes + width]
        for _ in self._texts:
            # A length under 64 is one byte that holds twice the length.
            lengths = octets.take(edges[-1], mode="clip")
            if (lengths & 0b1000_0001).any():
                return None
            edges.append(edges[-1] + 1 + (lengths >> 1))
        fixed = sliding_window_view(octets, width)[ends - sizes]
        if (edges[-1] != ends).any() or fixed[:, :AVRO_HEADER_BYTES].tobytes() != self.header * len(
            ends
        ):
            return None
        doubles: NDArray[np.float64] = fixed[:, AVRO_HEADER_BYTES:].view("<f8")

        def cells(path: ColumnPath, rows: Indexes) -> list[Any]:
            if len(path) > 1 or (name := str(path[0])) not in keys:
                return [ABSENT] * len(rows)
            if keys[name] in self._doubles:
                return list(doubles[rows, self._doubles.index(keys[name])].tolist())
            at = self._texts.index(keys[name])
            spans = zip(edges[at][rows].tolist(), edges[at + 1][rows].tolist(), strict=True)
            return [content[start + 1 : stop].decode(errors="replace") for start, stop in spans]

        columns = [self._doubles.index(keys[name]) for name in numbers]
        first = columns[0] if columns else 0
        is_run = columns == list(range(first, first + len(columns)))  # Then no copy is needed.
        chosen = doubles[:, slice(first, first + len(columns)) if is_run else columns]
        return Parsed(cells, [], chosen)


def avro_sparse(numbers: NDArray[np.float64]) -> list[bytes]:
    """Each as a union of null, for NaN, and double."""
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
