"""Turns a table's rows into messages."""

from collections.abc import Callable, Collection, Mapping
from itertools import repeat
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from fraudstream.codecs.formats import registry_header

if TYPE_CHECKING:
    from fraudstream.codecs.avro import AvroSchema


Data = Mapping[str, NDArray[Any]]
"""The columns to send, as `Table.as_written` gives them."""


class MessageEncoder(Protocol):
    def schema(self, data: Data) -> "AvroSchema | None":
        """What must be published before a scorer can read the messages of such rows."""

    def encode(self, ids: list[str], data: Data) -> list[bytes]: ...


class JsonEncoder:
    """Writes flat JSON objects: `id`, `run`, then the columns by name."""

    def __init__(self, columns: tuple[str, ...], run: str, optional: Collection[str] = ()) -> None:
        names = {f"field{index}": name for index, name in enumerate(("id", "run", *columns))}
        self._transaction = msgspec.defstruct("Transaction", list(names), rename=names, gc=False)
        self._encode = msgspec.json.Encoder().encode
        self._run = run
        self._optional = optional

    def schema(self, data: Data) -> None:
        return None

    def encode(self, ids: list[str], data: Data) -> list[bytes]:
        columns = map(self._cells, data, data.values())
        return list(map(self._encode, map(self._transaction, ids, repeat(self._run), *columns)))

    def _cells(self, name: str, column: NDArray[Any]) -> list[Any]:
        is_numeric = column.dtype == np.float64
        cells: list[Any] = column.tolist()
        return (
            [cell or None for cell in cells] if name in self._optional and not is_numeric else cells
        )


class AvroEncoder:
    """Writes required numbers as doubles, `id`, `run` and text as strings, then other numbers."""

    def __init__(self, columns: tuple[str, ...], run: str, optional: Collection[str] = ()) -> None:
        self._columns = columns
        self._run = run
        self._optional = optional
        self._schema: AvroSchema | None = None
        self.schema_id: int | None = None
        """The schema's id in a Schema Registry. With one, messages get Confluent's framing."""

    def schema(self, data: Data) -> "AvroSchema":
        from fraudstream.codecs.avro import AvroSchema

        if self._schema is None:
            numbers, texts, sparse = self._by_kind(data)
            self._schema = AvroSchema.of(numbers, ["id", "run", *texts], sparse)
        return self._schema

    def encode(self, ids: list[str], data: Data) -> list[bytes]:
        from fraudstream.codecs.avro import avro_sparse, avro_string

        numbers, texts, sparse = self._by_kind(data)
        schema_id = self.schema_id
        header = self.schema(data).header if schema_id is None else registry_header(schema_id)
        layout = np.dtype([("header", f"V{len(header)}"), ("numbers", "<f8", (len(numbers),))])
        fixed = np.empty(len(ids), layout)
        fixed["header"] = np.void(header)
        for position, name in enumerate(numbers):
            fixed["numbers"][:, position] = data[name]
        strings = (map(avro_string, msgspec.to_builtins(data[name].tolist())) for name in texts)
        parts = zip(
            fixed.view(f"V{layout.itemsize}").tolist(),
            map(avro_string, ids),
            repeat(avro_string(self._run)),
            *strings,
            *(avro_sparse(data[name]) for name in sparse),
        )
        return list(map(b"".join, parts))

    def _by_kind(self, data: Data) -> tuple[list[str], list[str], list[str]]:
        numbers = [name for name in self._columns if data[name].dtype == np.float64]
        return (
            [name for name in numbers if name not in self._optional],
            [name for name in self._columns if name not in numbers],
            [name for name in numbers if name in self._optional],
        )


ENCODERS: dict[str, Callable[[tuple[str, ...], str, Collection[str]], MessageEncoder]] = {
    "json": JsonEncoder,
    "avro": AvroEncoder,
}
