"""Turns messages into one batch of validated transactions: read, map, validate."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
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
from fraudstream.batch.faults import Fault
from fraudstream.batch.names import fold
from fraudstream.batch.paths import ColumnPath
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Cells, Problem, Validator, ValueKind
from fraudstream.codecs.avro_reader import AvroReader
from fraudstream.codecs.avro_reader import NewSchemas as NewSchemas
from fraudstream.codecs.missing_fields import PLAIN_KEY, missing_fields
from fraudstream.codecs.parsed import ABSENT, FormatReader, Wanted
from fraudstream.codecs.reading import MessageCells, MessageReader

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping

FieldCells = Callable[[str, Indexes], Cells]
"""Gives a field for the given rows. A cell that a mapping could not compute is a `Problem`."""


class Field(NamedTuple):
    kind: ValueKind
    optional: bool = False


class DecodedMessages(NamedTuple):
    """Rows and faults go by the message's index. The mapping's filter skipped any other message."""

    batch: Batch
    faults: dict[int, Fault]
    mismatches: list[int]
    """Rows that name none of the usual columns, and pass only because so many are optional."""


class Decoder:
    """Reads the fields that a model needs. A message gives the same result alone as in a batch.

    The model's columns are validated, and with `history` the time, the amount and the entities
    too. The other fields are only shown in alerts, so a bad value there counts as missing.
    So it does in the `extra` fields. `needs_time` validates the time even without `history`.
    JSON and single-object Avro are always read, and `formats` adds the readers of other formats.
    """

    def __init__(
        self,
        schema: Schema,
        roles: Roles = Roles(),  # noqa: B008
        *,
        history: bool = False,
        extra: Mapping[str, ValueKind] = {},
        needs_time: bool = False,
        new_schemas: NewSchemas = tuple,
        formats: Sequence[FormatReader] = (),
        mapping: "FieldMapping | None" = None,
    ) -> None:
        self._roles, self._mapping = roles, mapping
        self._validator = Validator(schema.clock or Clock())
        by_role = {name: Field("entity", at > 0) for at, name in enumerate(roles.entities)}
        by_role |= {roles.time: Field("time")} if roles.time else {}
        by_role |= {roles.amount: Field("number")} if roles.amount else {}
        own = {column.name: Field(column.value_kind, column.optional) for column in schema.columns}
        self._validated = own | (by_role | own if history else {})
        if needs_time and roles.time:
            self._validated.setdefault(roles.time, Field("time"))
        by_role = {name: Field(kind, optional=True) for name, kind in extra.items()} | by_role
        self._shown = {
            name: field for name, field in by_role.items() if name not in self._validated
        }
        self._id_names = list(dict.fromkeys(["id", roles.id or "id"]))
        if mapping:  # A gateway's own `id` is often that of the event, so a mapped one comes first.
            self._id_names.sort(key=lambda name: mapping.expression(name) is None)
        fields = dict.fromkeys([*self._id_names, "run"], Field("id")) | by_role | self._validated
        self._required = [name for name, field in self._validated.items() if not field.optional]
        self._numbers = tuple(
            name for name in self._required if fields[name].kind in ("number", "binary")
        )
        self._others = [name for name in self._validated if name not in self._numbers]
        optional = [column for column in schema.columns if column.optional]
        mostly_optional = 2 * len(optional) > len(schema.columns)
        self._usual = [c.name for c in optional if mostly_optional and c.missing_share < 0.5]
        self._reader = MessageReader(
            self._wanted({name: field.kind for name, field in fields.items()}),
            [AvroReader(new_schemas), *formats],
            nested=mapping is not None,
        )

    def decode(self, values: Sequence[bytes | None]) -> DecodedMessages:
        messages = self._reader.read(values)
        rows, faults = self._transactions(messages, len(values))
        invalid: dict[int, Fault] = {}

        def cells(name: str, rows: Indexes) -> Cells:
            if self._mapping is None:
                return messages.cells((name,), rows)
            return self._mapping.field(name, messages.cells, rows, self._validator)

        def validated(name: str, raw: Cells, rows: Indexes) -> NDArray[Any]:
            kind, optional = self._validated[name]
            column, problems = self._validator.convert(raw, kind, optional=optional)
            for at, problem in problems.items():
                cause, complaint, _ = raw[at] if isinstance(raw[at], Problem) else problem
                invalid.setdefault(int(rows[at]), Fault(cause, f"{name} {complaint}"))
            return column

        if self._mapping or (numbers := messages.parsed.numbers) is None:
            numbers = np.empty((len(rows), len(self._numbers)))
            for at, name in enumerate(self._numbers):
                numbers[:, at] = validated(name, cells(name, rows), rows)
        else:
            if messages.records:
                slow = np.array(list(messages.records))
                for at, name in enumerate(self._numbers):
                    numbers[slow, at] = validated(name, cells(name, slow), slow)
            numbers = numbers[rows] if faults else numbers
        fields = NumberFields(self._numbers, numbers, {})
        if not np.isfinite(fields.as_float32).all():
            for name in self._numbers:
                validated(name, numbers[:, self._numbers.index(name)], rows)
        for name in self._others:
            fields.others[name] = validated(name, cells(name, rows), rows)
        batch = self._batch(rows, fields, cells)
        all_optional = [] if self._required else [*self._validated]
        unrelated = self._naming_none(all_optional, batch, messages) if all_optional else []
        if invalid or unrelated:
            faults |= invalid | self._lacking_fields(sorted({*invalid, *unrelated}), values)
            batch = batch[~np.isin(rows, list(faults))]
        mismatches = self._naming_none(self._usual, batch, messages) if self._usual else []
        return DecodedMessages(batch, faults, mismatches)

    def field_names(self, values: Sequence[bytes | None]) -> set[str]:
        """Those of `offered_fields` that are safe to show in an error."""
        return set(filter(PLAIN_KEY.fullmatch, self.offered_fields(values)))

    def offered_fields(self, values: Sequence[bytes | None]) -> list[str]:
        """The names of the mapping's fields and of the messages' own, as they first appear."""
        names = dict[str, object](self._mapping.fields if self._mapping else {})
        root = self._sources("")[0][:-1]
        for record in map(self._reader.read_one, values):
            if isinstance(fields := self._reader.wanted.find(record, root), dict):
                names.update(fields)
        return list(names)

    def _wanted(self, kinds: dict[str, str]) -> Wanted:
        # A feed's own field such as `Run` must not split the history, so `run` has one spelling.
        alike = Counter(map(fold, kinds))
        exact = [name for name in kinds if name == "run" or alike[fold(name)] > 1]
        if self._mapping is None:
            paths: dict[ColumnPath, str] = {(name,): kind for name, kind in kinds.items()}
            return Wanted(paths, self._numbers, {(name,) for name in exact})
        root = self._mapping.root
        return Wanted(self._mapping.paths(kinds), (), {(*root, name) for name in exact})

    def _sources(self, name: str) -> Sequence[ColumnPath]:
        return self._mapping.sources(name) if self._mapping else [(name,)]

    def _transactions(self, messages: MessageCells, count: int) -> tuple[Indexes, dict[int, Fault]]:
        """The messages that could be read and that pass the filter, and the faults so far."""
        rows, faults = np.arange(count), dict(messages.faults)
        rows = np.delete(rows, list(faults)) if faults else rows
        if self._mapping is None or self._mapping.where is None:
            return rows, faults
        rows, problems = self._mapping.filter(messages.cells, rows, self._validator)
        # A change feed follows each deletion with a tombstone, which is one more kind of event.
        faults = {at: fault for at, fault in faults.items() if fault.cause != "tombstone"}
        return rows, faults | {at: Fault(p.cause, p.complaint) for at, p in problems.items()}

    def _lacking_fields(self, rows: list[int], values: Sequence[bytes | None]) -> dict[int, Fault]:
        """A better reason for those of the refused messages that do not name a needed field."""
        faults, needed = {}, self._required or list(self._validated)
        find = self._reader.wanted.find
        for at in rows:
            record = self._reader.read_one(values[at])
            absent = [
                name
                for name in needed
                if (paths := self._sources(name)) and all(find(record, p) is ABSENT for p in paths)
            ]
            lacks_all = len(absent) == len(needed)
            if lacks_all or (absent and self._required):
                is_root = lacks_all and not (self._mapping and self._mapping.fields)
                faults[at] = missing_fields(absent, record, lacks_all=is_root)
        return faults

    def _naming_none(self, names: Sequence[str], batch: Batch, messages: MessageCells) -> list[int]:
        """The messages that have none of these fields, not even as a null."""
        rows = batch.positions[is_missing(batch.field(names[0]))]
        for path in (path for name in names for path in self._sources(name)):
            rows = rows[[cell is ABSENT for cell in messages.cells(path, rows)]]
        return list(rows.tolist())

    def _batch(self, rows: Indexes, fields: NumberFields, cells: FieldCells) -> Batch:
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
            sent_times = LazyColumn(lambda rows: objects(list(cells(time, rows))), rows)
        return Batch(rows, self._roles, fields, LazyColumn(ids, rows), runs, None, sent_times)
