"""Turns messages, JSON or Avro in any mix, into one batch of validated transactions."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import (
    Batch,
    Indexes,
    LazyColumn,
    NumberFields,
    Values,
    is_missing,
    objects,
)
from fraudstream.batch.faults import MESSAGE_LIMIT, Fault
from fraudstream.batch.names import fold
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Problem, Validator, ValueKind
from fraudstream.codecs.formats import AVRO_HEADER_BYTES, AVRO_MARKER
from fraudstream.codecs.json import JsonReader, read_object
from fraudstream.codecs.parsed import ABSENT, Parsed

if TYPE_CHECKING:
    from fraudstream.codecs.avro import AvroSchema

NewSchemas = Callable[[], Iterable["AvroSchema"]]
ReadCells = Callable[[str, Indexes], list[Any]]
JSON_TYPES: dict[ValueKind, Any] = {"number": float | None, "time": float | str | None}


class Field(NamedTuple):
    kind: ValueKind
    optional: bool = False


class DecodedMessages(NamedTuple):
    """Each message is a row of the batch or one of the faults. Both go by the message's index."""

    batch: Batch
    faults: dict[int, Fault]
    mismatches: list[int]
    """Rows that name none of the usual columns, and pass only because so many are optional."""


class Decoder:
    """Reads the fields that a model needs. A message gives the same result alone as in a batch.

    The model's columns are validated, and with `history` the time, the amount and the entities
    too. The other fields are only shown in alerts, so a bad value there counts as missing.
    `new_schemas` is called, at most once a batch, when an Avro fingerprint is not yet known.
    """

    def __init__(
        self,
        schema: Schema,
        roles: Roles = Roles(),  # noqa: B008
        *,
        history: bool = False,
        new_schemas: NewSchemas = tuple,
    ) -> None:
        self._roles = roles
        self._validator = Validator(schema.clock or Clock())
        by_role = {name: Field("entity", at > 0) for at, name in enumerate(roles.entities)}
        by_role |= {roles.time: Field("time")} if roles.time else {}
        by_role |= {roles.amount: Field("number")} if roles.amount else {}
        own = {column.name: Field(column.kind, column.optional) for column in schema.columns}
        self._validated = own | (by_role | own if history else {})
        self._shown = {
            name: field for name, field in by_role.items() if name not in self._validated
        }
        self._id_names = list(dict.fromkeys(["id", roles.id or "id"]))
        fields = dict.fromkeys([*self._id_names, "run"], Field("id")) | by_role | self._validated
        self._required = [name for name, field in self._validated.items() if not field.optional]
        self._numbers = tuple(name for name in self._required if fields[name].kind == "number")
        others = {
            n: JSON_TYPES.get(f.kind, Any) for n, f in fields.items() if n not in self._numbers
        }
        self._others = [name for name in self._validated if name not in self._numbers]
        self._json = JsonReader(self._numbers, others, self._required)
        self._names = set(fields)
        # A feed's own field such as `Run` must not split the history, so `run` has one spelling.
        self._by_folded = {fold(name): name for name in fields if name != "run"}
        self._match = lru_cache(64)(self._match_keys)
        optional = [column for column in schema.columns if column.optional]
        mostly_optional = 2 * len(optional) > len(schema.columns)
        self._usual = [c.name for c in optional if mostly_optional and c.missing_share < 0.5]
        self._new_schemas = new_schemas
        self._schemas: dict[bytes, AvroSchema] = {}
        self._asked = False

    def decode(self, values: Sequence[bytes | None]) -> DecodedMessages:
        self._asked = False
        parsed = self._read_avro(values) or self._json.read(values)
        results = {index: self._read_one(values[index]) for index in parsed.refused}
        records = {at: fields for at, fields in results.items() if isinstance(fields, dict)}
        faults = {at: fault for at, fault in results.items() if isinstance(fault, Fault)}

        def cells(name: str, rows: Indexes) -> list[Any]:
            found = parsed.cells(name, rows)
            if not records:
                return found
            pairs = zip(rows.tolist(), found, strict=True)
            return [records[at].get(name, ABSENT) if at in records else cell for at, cell in pairs]

        def validated(name: str, raw: Any, rows: Indexes) -> NDArray[Any]:
            kind, optional = self._validated[name]
            column, problems = self._validator.convert(raw, kind, optional=optional)
            for at, problem in problems.items():
                faults.setdefault(int(rows[at]), _fault(name, problem))
            return column

        rows, numbers = np.arange(len(values)), parsed.numbers
        if records:
            slow = np.array(list(records))
            for at, name in enumerate(self._numbers):
                numbers[slow, at] = validated(name, [each[name] for each in records.values()], slow)
        if faults:
            rows = np.delete(rows, list(faults))
            numbers = numbers[rows]
        fields = NumberFields(self._numbers, numbers, {})
        if not np.isfinite(fields.as_float32).all():
            for name in self._numbers:
                validated(name, fields[name], rows)
        for name in self._others:
            fields.others[name] = validated(name, cells(name, rows), rows)
        batch = self._batch(rows, fields, cells)
        if not self._required:
            unrelated = _naming_none(list(self._validated), batch, cells)
            faults |= dict.fromkeys(unrelated, _missing(list(self._validated)))
        if len(rows) + len(faults) > len(values):
            batch = batch[~np.isin(rows, list(faults))]
        mismatches = _naming_none(self._usual, batch, cells) if self._usual else []
        return DecodedMessages(batch, faults, mismatches)

    def _batch(self, rows: Indexes, fields: NumberFields, cells: ReadCells) -> Batch:
        def unchecked(name: str, kind: ValueKind, rows: Indexes) -> NDArray[Any]:
            return self._validator.convert(cells(name, rows), kind, optional=True)[0]

        def ids(rows: Indexes) -> NDArray[Any]:
            first, *others = (unchecked(name, "id", rows) for name in self._id_names)
            return np.where(is_missing(first), others[0], first) if others else first

        for name, field in self._shown.items():
            fields.others[name] = LazyColumn(partial(unchecked, name, field.kind), rows)
        runs = LazyColumn(partial(unchecked, "run", "category"), rows)
        sent_times: Values | None = None
        if (time := self._roles.time) in self._numbers:
            sent_times = fields[time]
        elif time is not None:
            sent_times = LazyColumn(lambda rows: objects(cells(time, rows)), rows)
        return Batch(rows, self._roles, fields, LazyColumn(ids, rows), runs, None, sent_times)

    def _read_avro(self, values: Sequence[bytes | None]) -> Parsed | None:
        """Read a batch at once if it is all of one Avro schema that allows it."""
        first = values[0] if values else None
        schema = self._schema_of(first) if first and first.startswith(AVRO_MARKER) else None
        if schema is None:
            return None
        keys, _ = self._match(schema.names)
        is_complete = keys.keys() >= set(self._required)
        return schema.read_many(values, self._numbers, keys) if is_complete else None

    def _read_one(self, value: bytes | None) -> dict[str, Any] | Fault:
        """A message's cells under the model's own names, or why it is no transaction."""
        if value is None:
            return Fault("tombstone", "the message has no value (a tombstone)")
        if len(value) > MESSAGE_LIMIT:
            size = f"{len(value):,} bytes is over the limit of {MESSAGE_LIMIT:,}"
            return Fault("too-large", size)
        if not value.strip():
            return Fault("empty", "the message is empty")
        is_avro = value.startswith(AVRO_MARKER)
        record = self._avro_record(value) if is_avro else read_object(value)
        if isinstance(record, Fault):
            return record
        # Kafka Connect's JSON converter wraps each record together with its schema.
        is_wrapped = record.keys() == {"schema", "payload"} and isinstance(record["payload"], dict)
        record = record["payload"] if is_wrapped else record
        keys, unused = self._match(tuple(record))
        if missing := [name for name in self._required if name not in keys]:
            return _missing(missing)
        if keys and not (is_avro or is_wrapped):
            self._json.learn(keys, unused)
        return {name: record[key] for name, key in keys.items()}

    def _match_keys(self, keys: tuple[str, ...]) -> tuple[dict[str, str], list[str]]:
        """The key that holds each field, and the keys that could hold none. An exact name wins."""
        found = {key: key for key in keys if key in self._names}
        unused = []
        for key in keys:
            if key in self._names:
                continue
            if name := self._by_folded.get(fold(key)):
                found.setdefault(name, key)
            else:
                unused.append(key)
        return found, unused

    def _schema_of(self, value: bytes) -> "AvroSchema | None":
        header = value[:AVRO_HEADER_BYTES]
        if header not in self._schemas and not self._asked:
            self._asked = True
            self._schemas |= {schema.header: schema for schema in self._new_schemas()}
        return self._schemas.get(header)

    def _avro_record(self, value: bytes) -> dict[str, Any] | Fault:
        schema = self._schema_of(value)
        if schema is None:
            fingerprint = value[len(AVRO_MARKER) : AVRO_HEADER_BYTES].hex()
            detail = f"no Avro schema with fingerprint {fingerprint} can be read from TOPIC-schemas"
            return Fault("unknown-schema", detail)
        try:
            return schema.fields(value)
        except ValueError as error:
            return Fault("not-avro", f"not one Avro record: {error}")


def _fault(name: str, problem: Problem) -> Fault:
    return Fault(problem.cause, f"{name} {problem.complaint}")


def _missing(names: Sequence[str]) -> Fault:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return Fault("missing-field", f"missing: {', '.join(names[:3])}{more}")


def _naming_none(names: Sequence[str], batch: Batch, cells: ReadCells) -> list[int]:
    """The messages that have none of these fields, not even as a null."""
    rows = batch.positions[is_missing(batch.field(names[0]))]
    for name in names:
        rows = rows[[cell is ABSENT for cell in cells(name, rows)]]
    return list(rows.tolist())
