"""Avro's logical types. Times become ISO 8601 text, as they would be in JSON.

fastavro's own conversions refuse a whole record for one time that is out of range, even in a field
that nobody reads, and they take seconds for a very long decimal. So these replace them.
"""

from decimal import Decimal
from typing import Any
from uuid import UUID

import fastavro
import numpy as np

OURS = "fraudstream"
"""The logical type that makes fastavro call `convert_one`. The real one is kept under this key."""
DECIMAL_BYTES = 64
DECIMAL_PLACES = 100

TIME_UNITS = {
    ("int", "date"): "D",
    ("int", "time-millis"): "ms",
    ("long", "time-micros"): "us",
    **{
        ("long", f"{local}timestamp-{name}"): unit
        for local in ("", "local-")
        for name, unit in {"millis": "ms", "micros": "us", "nanos": "ns"}.items()
    },
}


def with_conversion(schema: dict[str, Any]) -> dict[str, Any]:
    """The type as fastavro must see it. As the specification asks, an invalid one is ignored."""
    plain = {key: value for key, value in schema.items() if key not in ("logicalType", OURS)}
    base, logical, scale = schema["type"], schema.get("logicalType"), schema.get("scale", 0)
    is_decimal = base in ("bytes", "fixed") and logical == "decimal"
    if (
        (base, logical) in TIME_UNITS
        or (is_decimal and isinstance(scale, int) and 0 <= scale <= DECIMAL_PLACES)
        or (base, logical, schema.get("size")) == ("fixed", "uuid", 16)
    ):
        return plain | {"logicalType": OURS, OURS: (logical, scale)}
    return plain


def convert(stored: Any, schema: dict[str, Any], *, as_floats: bool = False) -> list[Any]:
    """What each of the stored integers or bytes means. A decimal that is too long stays bytes.

    `as_floats` is a shortcut for decimals that are known to be short enough.
    """
    logical, scale = schema[OURS]
    if logical == "uuid":
        return [str(UUID(bytes=each)) for each in stored]
    if logical == "decimal":
        if as_floats:
            divisor = 10**scale
            return [int.from_bytes(each, signed=True) / divisor for each in stored]
        return [
            Decimal(f"{int.from_bytes(each, signed=True)}e-{scale}")
            if len(each) <= DECIMAL_BYTES
            else each
            for each in stored
        ]
    moments = np.asarray(stored, np.int64).view(f"M8[{TIME_UNITS[schema['type'], logical]}]")
    is_utc = logical.startswith("timestamp")
    texts: list[str] = np.datetime_as_string(
        moments, timezone="UTC" if is_utc else "naive"
    ).tolist()
    return [text.partition("T")[2] for text in texts] if logical.startswith("time-") else texts


def convert_one(stored: Any, schema: Any, reader_schema: object) -> Any:
    return convert([stored], schema)[0]


fastavro.read.LOGICAL_READERS.update(
    {f"{base}-{OURS}": convert_one for base in ("int", "long", "bytes", "fixed")}
)
