"""Reads a table as batches of validated rows. A bad row stops the reading or is skipped."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import UNKNOWN_LABEL, Batch, LazyColumn, as_labels, objects
from fraudstream.batch.roles import NO_COLUMN, Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator, ValueKind
from fraudstream.errors import FraudstreamError
from fraudstream.tables.blocks import Block, Format
from fraudstream.tables.cells import Kind, convert
from fraudstream.tables.formats import open_format
from fraudstream.tables.inference import TypeInference
from fraudstream.tables.selection import ColumnSelection, select_columns
from fraudstream.tables.source import BadRow, Source

MAX_ROWS_AT_ONCE = 8192
AS_WRITTEN = "\0as written"
"""Ends the field that has a kept column's text, if an extra column has taken its name."""


@contextmanager
def open_table(
    source: Source,
    *,
    inputs: Schema | Sequence[str] | None = None,
    card_roles: Roles | None = None,
    keep: Sequence[str] = (),
    events: bool = False,
    labels: bool = True,
    extra: Mapping[str, ValueKind] = {},
) -> Iterator["Table"]:
    """Open a file and match its header. Raises `FraudstreamError` with the cause.

    `inputs` are the columns that a model needs, and they are delivered under the model's spelling.
    Only they, the columns with a role and those in `keep` are then read. Without `inputs`, every
    column is read except an index and the dropped ones, and those without a role are optional.

    `card_roles` are the roles from a model card. They apply where the source names none. With
    `events`, every row needs a time and its first entity. Without `labels`, the label is read only
    if it is in `keep`.

    The `extra` columns are read beside the `inputs` if the file has them. A bad value in one of
    them counts as missing.
    """
    schema = None if inputs is None else Schema.of(inputs)
    open_file = _opener(source, schema, card_roles or Roles(), keep)
    with open_file() as file:
        inference = TypeInference(file, None if source.is_pipe else open_file)
        yield Table(
            source,
            file,
            select_columns(inference, source, schema, card_roles, keep, events, labels, extra),
        )


def _opener(
    source: Source, schema: Schema | None, trained: Roles, keep: Sequence[str]
) -> Callable[[], AbstractContextManager[Format]]:
    if source.mapping is None:
        return partial(open_format, source)

    from fraudstream.mapping.tables import open_mapped

    needed = [*keep, *(schema.names if schema else ()), source.roles.label]
    for roles in (source.roles, trained):
        needed += [roles.time, roles.amount, roles.id, *roles.entities]
    trained_order = schema.clock.date_order if schema and schema.clock else None
    clock = Clock(date_order=source.date_order or trained_order)
    return partial(open_mapped, source, None if schema is None else [*filter(None, needed)], clock)


@dataclass(frozen=True)
class RowError:
    column: str | None
    problem: str

    def __str__(self) -> str:
        return f"column {self.column}: {self.problem}" if self.column else self.problem


class Table:
    def __init__(self, source: Source, file: Format, selection: ColumnSelection) -> None:
        self.name = source.name
        self.roles = selection.roles
        self.label_known = selection.label_known
        """False if some column could be the label, and no option or model says which."""
        extra = [column.name for column in selection.extra if column.name not in selection.columns]
        self.columns = (*selection.columns, *extra)
        """The fields of its batches."""
        optional = (column.name for column in selection.read if column.optional)
        self.optional = frozenset([*optional, *extra]) - {self.roles.label}
        self.clock = selection.clock
        self.kept = selection.kept
        """The `keep` columns as the batches name them. They may include the label and the id."""
        self.header = file.header
        self.extra = (*selection.aliases, *(column.name for column in selection.extra))
        """The `extra` columns that the file has."""
        self.unreadable: Counter[str] = Counter()
        """How many values of each extra column could not be read."""
        self.skipped = 0
        self._extra, self._aliases = selection.extra, selection.aliases
        self._source = source
        self._file = file
        self._read = selection.read
        self._reads_all = selection.reads_all

    def __iter__(self) -> Iterator[Batch]:
        """Yield batches that are never empty. The rows before a bad row arrive before its error."""
        seen = filtered = 0
        kinds = {column.position: column.kind for column in (*self._extra, *self._read)}
        for block in self._file.blocks(kinds or {0: Kind.TEXT}):
            offsets = np.arange(len(block.lines)) if block.kept is None else block.kept.nonzero()[0]
            numbers = offsets.astype(np.int64) + (seen + filtered + 1)
            filtered += 0 if block.kept is None else len(block.kept) - len(offsets)
            if filtered and self._source.on_filtered:
                self._source.on_filtered(filtered)
            if not block.lines:
                continue
            rows, faults = self._check(block, numbers)
            seen += len(rows)
            if faults and not self._source.skip_bad_rows:
                first = min(faults)
                yield from in_batches(rows[:first])
                raise self._refusal(block, first, faults[first])
            yield from in_batches(self._skip(rows, block, faults) if faults else rows)
        if filtered and not seen:
            raise FraudstreamError(
                f"{self.name}: none of its {filtered:,} rows passes the mapping's where; "
                "correct the condition"
            )
        if not seen:
            raise FraudstreamError(f"{self.name} has a header but no rows")
        if seen == self.skipped:
            raise FraudstreamError(
                f"{self.name}: all {seen:,} rows are bad; run without --skip-bad-rows to see why"
            )

    def read_all(self) -> Batch:
        return Batch.concatenate(list(self))

    def as_written(self, batch: Batch, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        """These columns of a batch, with dates as timestamps and other times in their own unit."""
        kinds = {column.name: column.kind for column in (*self._extra, *self._read)}
        columns: dict[str, Any] = {}
        for name in names:
            if name == self.roles.id:
                columns[name] = batch.ids
            elif name == self.roles.label:
                columns[name] = np.ma.masked_array(batch.labels, batch.labels == UNKNOWN_LABEL)
            else:
                own = name + AS_WRITTEN
                columns[name] = batch.field(own if own in batch.fields else name)
            if kinds[name] is Kind.TIMESTAMP:
                columns[name] = np.rint(columns[name] * 1e6).astype("int64").view("datetime64[us]")
            elif kinds[name] is Kind.EPOCH and self.clock.ticks_per_second > 1:
                columns[name] = np.rint(columns[name] * self.clock.ticks_per_second)
        return columns

    def fraction_read(self) -> float | None:
        """It is `None` for a pipe, whose length is not known."""
        return self._file.fraction_read()

    def _check(self, block: Block, numbers: NDArray[np.int64]) -> tuple[Batch, dict[int, RowError]]:
        faults = {at: RowError(None, problem) for at, problem in block.malformed.items()}
        values, validator = {}, Validator(self.clock, (block.file or self._file).decimal)
        for column in self._read:
            cells = block.cells[column.position]
            values[column.name], problems = convert(
                cells, column.kind, validator, optional=column.optional
            )
            for at in problems.keys() - faults.keys():
                faults[at] = RowError(column.name, problems[at])
        values |= {name: values[own_name] for name, own_name in self._aliases.items()}
        for column in self._extra:
            if column.name in values:
                values[column.name + AS_WRITTEN] = values[column.name]
            cells = block.cells[column.position]
            values[column.name], problems = convert(cells, column.kind, validator, optional=True)
            self.unreadable[column.name] += len(problems)
        roles = self.roles
        batch = Batch(
            positions=numbers,
            roles=roles,
            fields={name: values[name] for name in values if name not in (roles.id, roles.label)},
            id_column=LazyColumn(_as_ids, numbers) if roles.id is None else values[roles.id],
            run_column=np.broadcast_to(np.array("", object), len(numbers)),
            labels=None if roles.label is None else as_labels(values[roles.label]),
        )
        return batch, faults

    def _skip(self, rows: Batch, block: Block, faults: dict[int, RowError]) -> Batch:
        good = np.ones(len(rows), bool)
        good[list(faults)] = False
        self.skipped += len(faults)
        if self._source.on_skip:
            file = block.file.name if block.file else ""
            for at in sorted(faults):
                self._source.on_skip(BadRow(block.lines[at], str(faults[at]), block.text(at), file))
        return rows[good]

    def _refusal(self, block: Block, at: int, fault: RowError) -> FraudstreamError:
        options = "--skip-bad-rows"
        for role in ("label", "time", "amount", "id"):
            if fault.column and fault.column == getattr(self.roles, role):
                options += f" or --{role} {NO_COLUMN}"
        if self._reads_all and fault.column in self.optional:
            options += f" or --drop {fault.column}"
        place = f"{(block.file or self).name}, {(block.file or self._file).unit} {block.lines[at]}"
        return FraudstreamError(
            f"{place}{',' if fault.column else ':'} {fault}; correct it, or pass {options}"
        )


def _as_ids(numbers: NDArray[np.int64]) -> NDArray[np.object_]:
    return objects(list(map(str, numbers.tolist())))


def in_batches(rows: Batch) -> Iterator[Batch]:
    for start in range(0, len(rows), MAX_ROWS_AT_ONCE):
        yield rows[start : start + MAX_ROWS_AT_ONCE]
