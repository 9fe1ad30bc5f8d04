"""The fields of a training table as expressions see them."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fraudstream.batch.batch import Batch, is_missing
from fraudstream.batch.card_numbers import EPOCH_TIME
from fraudstream.batch.schema import Column
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError
from fraudstream.features.spec import FieldKind
from fraudstream.tables import Table
from fraudstream_trainer.data.schema_inference import SAMPLE_ROWS, are_booleans, are_dates


def field_kinds(table: Table, rows: Batch) -> dict[str, FieldKind]:
    """Of every field that a feature may read. The label and the id are not among them."""
    kinds: dict[str, FieldKind] = {}
    for name, written in table.as_written(rows[:0], table.columns).items():
        if name in rows.roles.entities:
            kinds[name] = "id"
        elif name == rows.roles.time or written.dtype.kind == "M":
            kinds[name] = "time"
        elif written.dtype != object:
            kinds[name] = "number"
        elif not (texts := set(rows.field(name)) - {""}):
            kinds[name] = "text"
        elif are_booleans(texts):
            kinds[name] = "boolean"
        else:
            sample = sorted(texts)[:SAMPLE_ROWS:25]
            is_time = are_dates(sample) or all(map(EPOCH_TIME.fullmatch, texts))
            kinds[name] = "time" if is_time else "text"
    return kinds


def with_times_read(rows: Batch, kinds: dict[str, FieldKind], clock: Clock, file: str) -> Batch:
    """Read the dates that are still text, and refuse those that `predict` would refuse."""
    fields = dict(rows.fields)
    for name, kind in kinds.items():
        if kind == "time" and rows.field(name).dtype == object:
            fields[name], problems = Validator(clock).convert(
                rows.field(name), "time", optional=True
            )
            if problems:
                first = min(problems)
                raise FraudstreamError(
                    f"{file}, data row {rows.positions[first]}, column {name}: the value "
                    f"{problems[first].complaint}; correct it, because a feature reads it"
                )
    return replace(rows, fields=fields)


def field_columns(rows: Batch, kinds: dict[str, FieldKind], clock: Clock) -> Iterable[Column]:
    """How to read each field later. A field is optional if the table has gaps in it."""
    for name, kind in kinds.items():
        if name in rows.roles.entities or (rows.roles.entities and name == rows.roles.time):
            continue  # A model with history always reads these.
        values = rows.field(name)
        missing = is_missing(values)
        column = Column(name, optional=bool(missing.any()), missing_share=float(missing.mean()))
        if kind == "number":
            yield replace(column, is_binary=bool(np.isin(values[~missing], (0, 1)).all()))
        elif kind == "time":
            is_number = name == rows.roles.time and not clock.calendar
            yield column if is_number else replace(column, kind="time")
        else:
            yield replace(column, kind="boolean" if kind == "boolean" else "category")
