"""A Protobuf schema from a Schema Registry, and how its messages are read after their header."""

import base64
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.message import DecodeError

from fraudstream.batch.faults import Fault
from fraudstream.codecs.avro_logical import DECIMAL_BYTES, DECIMAL_PLACES
from fraudstream.codecs.parsed import UnreadableSchema

MAIN_FILE = "fraudstream-main.proto"
MOST_INDEXES = 32
MOST_VALUES = 100_000
"""The limit for one message. Two bytes can encode a nested message with many default values."""


class ProtobufSchema:
    def __init__(self, text: str, references: Mapping[str, str]) -> None:
        """Each text is a serialized file descriptor in base 64. Raises `UnreadableSchema`."""
        self._pool = descriptor_pool.DescriptorPool()
        self._texts = {**references, MAIN_FILE: text}
        self._added: set[str] = set()
        if ";" in text:
            raise UnreadableSchema(
                "the registry gives it as .proto text only; it must support format=serialized"
            )
        try:
            self._file = self._add(MAIN_FILE)
        except (DecodeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise UnreadableSchema("it is not valid Protobuf, or an import is missing") from error
        self._class_at = cache(self._find_class)

    def read_one(self, message: bytes, start: int) -> dict[str, Any] | Fault:
        """At `start` are the indexes of the message's type in the schema, and then its fields."""
        try:
            indexes, start = _read_indexes(message, start)
            return _Converter().fields(self._class_at(indexes).FromString(message[start:]))
        except (DecodeError, IndexError):
            return Fault("not-protobuf", "not one Protobuf message: it is cut short or damaged")
        except OverflowError:
            return Fault("too-large", f"the message has more than {MOST_VALUES:,} values")

    def read_many(self, values: object, header: bytes, wanted: object) -> None:
        return None

    def _add(self, name: str) -> Any:
        """Add a file after its imports. Those that the registry leaves out are well-known ones."""
        self._added.add(name)
        if name in self._texts:
            content = base64.b64decode(self._texts[name])
        else:
            content = descriptor_pool.Default().FindFileByName(name).serialized_pb
        file = descriptor_pb2.FileDescriptorProto.FromString(content)
        file.name = name
        for dependency in file.dependency:
            if dependency not in self._added:
                self._add(dependency)
        self._pool.AddSerializedFile(file.SerializeToString())
        return file

    def _find_class(self, indexes: tuple[int, ...]) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            names.append(types[index].name)
            types = types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        return message_factory.GetMessageClass(descriptor)


def _read_indexes(message: bytes, at: int) -> tuple[tuple[int, ...], int]:
    """A count and that many indexes, as zigzag varints. A count of 0 means the first type."""

    def number() -> int:
        nonlocal at
        value = 0
        for shift in (0, 7, 14):
            octet, at = message[at], at + 1
            value |= (octet & 0x7F) << shift
            if octet < 0x80 and not value & 1:
                return value >> 1
        raise DecodeError("an index is negative or too large")

    if (count := number()) > MOST_INDEXES:
        raise DecodeError("too many indexes")
    return tuple(number() for _ in range(count)) or (0,), at


class _Converter:
    """Turns one message into dicts and lists. Raises `OverflowError` after `MOST_VALUES`."""

    def __init__(self) -> None:
        self._left = MOST_VALUES

    def fields(self, message: Any) -> dict[str, Any]:
        fields = message.DESCRIPTOR.fields
        self._left -= len(fields)
        if self._left < 0:
            raise OverflowError
        return {field.name: self._field(message, field) for field in fields}

    def _field(self, message: Any, field: Any) -> Any:
        """Protobuf does not send a zero or an empty text, so only some fields can be missing."""
        if field.has_presence and not (message.HasField(field.name) or field.has_default_value):
            return None
        value = getattr(message, field.name)
        if not field.is_repeated:
            return self._value(value, field)
        if isinstance(value, Mapping):
            entry = field.message_type.fields_by_name["value"]
            return {str(key): self._value(value[key], entry) for key in value}
        return [self._value(each, field) for each in value]

    def _value(self, value: Any, field: Any) -> Any:
        if field.enum_type is not None:
            known = field.enum_type.values_by_number.get(value)
            return value if known is None else known.name
        if field.message_type is None:
            return value
        if convert := WELL_KNOWN.get(field.message_type.full_name):
            # A value that is out of range stays an object, which no column accepts.
            with suppress(AttributeError, TypeError, ValueError, json_format.Error):
                return convert(value)
        return self.fields(value)


def _decimal(message: Any) -> Decimal:
    if len(message.value) > DECIMAL_BYTES or abs(message.scale) > DECIMAL_PLACES:
        raise ValueError("the decimal is too long")
    return Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}")


WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    **{f"google.protobuf.{kind}Value": lambda wrapper: wrapper.value for kind in WRAPPED},
    "google.protobuf.Timestamp": json_format.MessageToDict,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.type.Date": lambda date: f"{date.year:04}-{date.month:02}-{date.day:02}",
    "confluent.type.Decimal": _decimal,
}
