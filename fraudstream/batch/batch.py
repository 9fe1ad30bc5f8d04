"""A batch of validated transactions, held by column. Files and topics both deliver it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.roles import Roles

Floats = NDArray[np.float64]
Texts = NDArray[np.object_]
"""Strings without surrounding spaces. The empty string is a missing value."""
Indexes = NDArray[np.intp]
Selection = Indexes | NDArray[np.bool_] | slice

UNKNOWN_LABEL = -1
"""The label of a transaction whose outcome is not known yet."""


@dataclass(frozen=True)
class LazyColumn:
    """A column that is computed only for the rows that are used, such as those that alert."""

    compute: Callable[[Indexes], NDArray[Any]]
    rows: Indexes

    def __getitem__(self, selection: Selection) -> "LazyColumn":
        return LazyColumn(self.compute, self.rows[selection])


Values = NDArray[Any] | LazyColumn


class NumberFields(Mapping[str, Values]):
    """Fields whose required numbers share one array, which saves handling them one by one."""

    def __init__(self, names: tuple[str, ...], numbers: Floats, others: dict[str, Values]) -> None:
        self.names, self.numbers, self.others = names, numbers, others

    @cached_property
    def as_float32(self) -> NDArray[np.float32]:
        """A number that is too large for float32 is infinite here."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.numbers.astype(np.float32, order="C")

    def __getitem__(self, name: str) -> Values:
        return self.numbers[:, self.names.index(name)] if name in self.names else self.others[name]

    def __iter__(self) -> Iterator[str]:
        return chain(self.names, self.others)

    def __len__(self) -> int:
        return len(self.names) + len(self.others)


@dataclass(frozen=True)
class Batch:
    """Transactions whose values have been validated. Only an optional field has missing values."""

    positions: NDArray[np.int64]
    """Where each row came from: its data row number in a file, or its index among messages."""
    roles: Roles
    """Which fields are the time, the amount and the entities."""
    fields: Mapping[str, Values]
    """Numbers and times (in seconds) are float64, and NaN if missing. All others are `Texts`."""
    id_column: Values
    run_column: Values
    labels: NDArray[np.int8] | None = None
    """1 for a fraud, 0 for a genuine transaction, or `UNKNOWN_LABEL`."""
    sent_time_column: Values | None = None
    """The times as the messages spelled them. Alerts repeat them."""

    def __len__(self) -> int:
        return len(self.positions)

    def field(self, name: str) -> NDArray[Any]:
        return _computed(self.fields[name])

    @property
    def ids(self) -> Texts:
        """A file without an id column gives the row numbers, and a message without an id ''."""
        return _computed(self.id_column)

    @property
    def runs(self) -> Texts:
        return _computed(self.run_column)

    def runs_at(self, rows: Indexes) -> Texts:
        return _computed(self.run_column[rows])

    @property
    def times(self) -> Floats | None:
        return None if self.roles.time is None else self.field(self.roles.time)

    @property
    def sent_times(self) -> NDArray[np.object_] | None:
        return None if self.sent_time_column is None else _computed(self.sent_time_column)

    @property
    def amounts(self) -> Floats | None:
        return None if self.roles.amount is None else self.field(self.roles.amount)

    @property
    def has_label(self) -> NDArray[np.bool_]:
        """Whether each row is known to be a fraud or known to be genuine."""
        return np.zeros(len(self), bool) if self.labels is None else self.labels != UNKNOWN_LABEL

    @property
    def entities(self) -> dict[str, Texts]:
        return {name: self.field(name) for name in self.roles.entities}

    def __getitem__(self, rows: Selection) -> "Batch":
        sent_times = self.sent_time_column
        return Batch(
            self.positions[rows],
            self.roles,
            {name: values[rows] for name, values in self.fields.items()},
            self.id_column[rows],
            self.run_column[rows],
            None if self.labels is None else self.labels[rows],
            None if sent_times is None else sent_times[rows],
        )

    def with_roles_only(self) -> "Batch":
        """Drop the fields that have no role, to save memory."""
        roles = self.roles
        names = filter(None, (roles.time, roles.amount, *roles.entities))
        return replace(self, fields={name: self.fields[name] for name in names})

    @staticmethod
    def concatenate(parts: Sequence["Batch"]) -> "Batch":
        """Join the batches of one table."""
        first = parts[0]
        labels = [part.labels for part in parts if part.labels is not None]
        return Batch(
            np.concatenate([part.positions for part in parts]),
            first.roles,
            {name: np.concatenate([part.field(name) for part in parts]) for name in first.fields},
            np.concatenate([part.ids for part in parts]),
            np.concatenate([part.runs for part in parts]),
            np.concatenate(labels) if labels else None,
        )


def is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = values == "" if values.dtype == object else np.isnan(values)
    return missing


def as_labels(values: Floats) -> NDArray[np.int8]:
    return np.where(np.isnan(values), UNKNOWN_LABEL, values).astype(np.int8)


def objects(cells: Sequence[object]) -> NDArray[np.object_]:
    """One element for each cell, even if a cell is a list."""
    return np.fromiter(cells, object, len(cells))


def _computed(values: Values) -> NDArray[Any]:
    return values.compute(values.rows) if isinstance(values, LazyColumn) else values
