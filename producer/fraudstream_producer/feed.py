"""The rows that a replay sends, in order: from the starting row, lap after lap, up to the limit."""

import math
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.schema import Schema
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.history.offline import TimeOrder
from fraudstream.features.history.spec import spelt
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.tables import open_for
from fraudstream.tables import Source, Table, open_table
from fraudstream_producer.pacing import AtSpeed


class FeedPosition(NamedTuple):
    """A data row of the file, and a pass (a lap) over the file. Both count from 1."""

    row: int = 1
    lap: int = 1


@dataclass(frozen=True)
class Selection:
    start: FeedPosition = FeedPosition()  # noqa: RUF009
    limit: int | None = None
    loop: bool = False


@dataclass(frozen=True)
class FeedBatch:
    """Consecutive rows of one lap."""

    table: Table
    rows: Batch
    lap: int

    def data(self, rows: slice | NDArray[np.intp] = slice(None)) -> dict[str, NDArray[Any]]:
        """The columns that the messages of these rows carry."""
        return self.table.as_written(self.rows[rows], self.table.columns)


class Feed:
    """From the second lap on, each id ends in `~LAP`, and times continue from the lap before."""

    def __init__(self, source: Source, card: ModelCard | None, selection: Selection) -> None:
        self._source = source
        self._card = card
        self.selection = selection
        self.history = card.history if card else None
        self.rereadable = not source.is_pipe
        if selection.loop and source.is_pipe:
            raise UsageError("--loop must read its input more than once: give a file, not a pipe")

    def __iter__(self) -> Generator[FeedBatch, None, None]:
        (row, lap), left = self.selection.start, self.selection.limit or math.inf
        if self.history and self.rereadable:
            self._require_time_order(self.history.windows[0])
        while True:
            with self._open() as table:
                _check_layout(table)
                last = 0
                for rows in table:
                    last = int(rows.positions[-1])
                    first = int(rows.positions.searchsorted(row))
                    rows = rows[first : int(min(len(rows), first + left))]
                    if len(rows):
                        yield FeedBatch(table, self._on_lap(table, rows, lap), lap)
                    left -= len(rows)
                    if not left:
                        return
                if last == 0:
                    raise FraudstreamError(f"{table.name} has no rows to send")
                if row > last + 1:
                    raise UsageError(f"--start-row {row} is past the {last:,} rows of {table.name}")
            if not self.selection.loop:
                return
            row, lap = 1, lap + 1

    def role_columns(self) -> Iterator[Batch]:
        """Read the file once more, with only the columns that have a role."""
        card_roles = None if self._card is None else self._card.roles
        no_inputs = Schema(clock=None if self._card is None else self._card.features.clock)
        with open_table(self._source, inputs=no_inputs, card_roles=card_roles) as table:
            yield from table

    def time_span(self) -> float | None:
        """The seconds of event time in the first lap, or `None` if that cannot be read ahead."""
        if not self.rereadable:
            return None
        pace, left, span = AtSpeed(1), self.selection.limit or math.inf, 0.0
        for rows in self.role_columns():
            if rows.times is None:
                return None
            times = rows.times[rows.positions >= self.selection.start.row]
            if count := int(min(left, len(times))):
                span = float(pace.due(count, times[:count])[-1])
            if not (left := left - count):
                break
        return span

    def _require_time_order(self, tolerated: float) -> None:
        order = TimeOrder(tolerated)
        for rows in self.role_columns():
            if rows.times is not None and (number := order.first_late(rows)):
                raise FraudstreamError(
                    f"{self._source.name}, data row {number}: over {spelt(tolerated)} earlier than "
                    "a row before it, and the model's history needs time order: sort the file"
                )

    def _open(self) -> AbstractContextManager[Table]:
        return open_for(self._card, self._source) if self._card else open_table(self._source)

    @cached_property
    def _lap_seconds(self) -> int:
        """The file's time span plus the mean time between two rows, in whole seconds."""
        low, high, count = math.inf, -math.inf, 0
        for rows in self.role_columns():
            assert rows.times is not None
            low, high = min(low, rows.times.min()), max(high, rows.times.max())
            count += len(rows)
        return max(1, math.ceil((high - low) * count / max(1, count - 1)))

    def _on_lap(self, table: Table, rows: Batch, lap: int) -> Batch:
        if lap == 1:
            return rows
        rows = replace(rows, id_column=rows.ids + f"~{lap}")
        name = table.roles.time
        if name is None or rows.times is None:
            return rows
        later = rows.times + (lap - 1) * self._lap_seconds
        return replace(rows, fields={**rows.fields, name: later})


def _check_layout(table: Table) -> None:
    if not table.label_known:
        raise UsageError(
            f"cannot tell which column of {table.name} is the label, and a label must not be "
            "sent: give --label COLUMN, --label none or --model FILE"
        )
    for name in {"id", "run"}.intersection(table.columns):
        raise UsageError(
            f"{table.name} has a column '{name}', but messages use that name for their own field: "
            f"give --drop {name}, or rename the column"
        )
