"""The rows that a replay sends, in time order, from the starting row up to the limit."""

import logging
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.schema import Schema
from fraudstream.batch.time_order import TimeOrder
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.tables import open_for
from fraudstream.tables import Source, Table, open_table
from fraudstream.tables.table import in_batches
from fraudstream_producer.pacing import AtSpeed

log = logging.getLogger(__name__)

if TYPE_CHECKING:
    from fraudstream.pipeline.rules.rule_set import RuleSet


class FeedPosition(NamedTuple):
    """A data row in time order, and a pass (a lap) over the file. Both count from 1."""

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

    def __init__(
        self,
        source: Source,
        card: ModelCard | None,
        selection: Selection,
        rules: "RuleSet | None" = None,
    ) -> None:
        """With a `card`, it sends only the columns that the model and the `rules` read."""
        self._source = source
        self._rules = rules
        self._card = card
        self.selection = selection
        self.history = card.history if card else None
        self.rereadable = not source.is_pipe
        if selection.loop and source.is_pipe:
            raise UsageError("--loop must read its input more than once: give a file, not a pipe")

    def __iter__(self) -> Generator[FeedBatch, None, None]:
        (row, lap), left = self.selection.start, self.selection.limit or math.inf
        if self.is_out_of_order:
            log.warning(
                "%s is not in time order, so its rows are sorted in memory before they are sent",
                self._source.name,
            )
        while True:
            with self._open() as table:
                _check_layout(table)
                last = 0
                for rows in self._in_time_order(table):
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
        with self._open_roles(self._source) as table:
            yield from self._in_time_order(table)

    def _open_roles(self, source: Source) -> AbstractContextManager[Table]:
        card_roles = None if self._card is None else self._card.roles
        no_inputs = Schema(clock=None if self._card is None else self._card.features.clock)
        return open_table(source, inputs=no_inputs, card_roles=card_roles)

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

    def _in_time_order(self, table: Table) -> Iterable[Batch]:
        """Sort a file in memory if it is out of time order. Rows of one time keep their order.

        The sorted rows keep their ids but are numbered again, so that a position to resume from
        counts the rows in the order in which they are sent.
        """
        if not self.is_out_of_order:
            return table
        rows = table.read_all()
        assert rows.times is not None
        rows = replace(rows[np.argsort(rows.times, kind="stable")], positions=rows.positions)
        return in_batches(rows)

    @cached_property
    def is_out_of_order(self) -> bool:
        """A pipe cannot be read ahead, so it is always sent in its own order."""
        order = TimeOrder()
        if self.rereadable:
            # Bad rows and damage are reported later, when the rows are read to be sent.
            lenient = replace(self._source, skip_bad_rows=True, on_skip=None)
            with suppress(FraudstreamError), self._open_roles(lenient) as table:
                return table.roles.time is not None and any(map(order.first_late, table))
        return False

    def _open(self) -> AbstractContextManager[Table]:
        if self._card is None:
            return open_table(self._source)
        return open_for(self._card, self._source, rules=self._rules, times_as_text=True)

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
