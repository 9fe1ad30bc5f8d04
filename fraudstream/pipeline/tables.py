"""Runs the pipeline over a table."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from fraudstream.batch.batch import Batch
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.time_order import TimeOrder
from fraudstream.batch.time_range import Bounds, TimeRange
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.group import OwnWindows, PipelineGroup
from fraudstream.pipeline.pipeline import NO_SCORE, BatchResult, Pipeline
from fraudstream.pipeline.rules.table_warnings import RuleWarnings
from fraudstream.tables import Source, Table, open_table
from fraudstream.tables.table import MAX_ROWS_AT_ONCE

if TYPE_CHECKING:
    from fraudstream.features.store import FeatureStore
    from fraudstream.features.values import WindowValues
    from fraudstream.pipeline.rules.rule_set import RuleSet

log = logging.getLogger(__name__)

Item = TypeVar("Item")


def open_for(
    card: ModelCard,
    source: Source,
    keep: Sequence[str] = (),
    *,
    labels: bool = True,
    rules: "RuleSet | None" = None,
    times_as_text: bool = False,
) -> AbstractContextManager[Table]:
    """Open a table with the columns that the model and the rules read, and those in `keep`.

    Without `labels`, the label is read only if a window needs it. `times_as_text` leaves the times
    that only rules read as they are written, so that they can be sent on even where one is missing.
    """
    return _open([card], [rules] if rules else [], source, keep, labels, times_as_text)


@contextmanager
def _open(
    cards: Sequence[ModelCard],
    rule_sets: Sequence["RuleSet"],
    source: Source,
    keep: Sequence[str] = (),
    labels: bool = False,
    times_as_text: bool = False,
) -> Iterator[Table]:
    events = cards[0].history is not None
    columns = {column.name: column for card in cards for column in card.fields.columns}
    extra = {name: kind for rules in rule_sets for name, kind in rules.fields.items()}
    if times_as_text:
        extra |= {name: "category" for name, kind in extra.items() if kind == "time"}
    windows = [window for rules in rule_sets for window in rules.windows]
    with open_table(
        source,
        inputs=Schema(tuple(columns.values()), cards[0].fields.clock),
        card_roles=cards[0].roles,
        keep=keep,
        events=events,
        labels=labels or events or any(window.uses_outcomes for window in windows),
        extra=extra,
    ) as table:
        for rules in rule_sets:
            rules.require_fields(table.extra, table.name, set(table.header) - {table.roles.label})
        if windows and table.roles.time is None:
            raise UsageError(
                f"the windows of the rules need a time, and {table.name} has none: "
                "name its column with --time"
            )
        yield table


@contextmanager
def score_table(
    pipeline: Pipeline,
    source: Source,
    keep: Sequence[str] = (),
    *,
    labels: bool = True,
    history: Source | None = None,
) -> Iterator[tuple[Table, Iterator[BatchResult]]]:
    """Yields the open table, and its results in the order of its rows.

    `history` has earlier transactions, which only fill the windows. Memory is bounded by the
    windows, unless the table is out of time order.
    """
    group = PipelineGroup([pipeline])
    with score_together(group, source, keep, labels=labels, history=history) as (table, results):
        yield table, (result for (result,) in results)


@contextmanager
def score_together(
    group: PipelineGroup,
    source: Source,
    keep: Sequence[str] = (),
    *,
    labels: bool = True,
    history: Source | None = None,
    period: TimeRange = TimeRange(),  # noqa: B008
    read_ahead: bool = False,
) -> Iterator[tuple[Table, Iterator[list[BatchResult]]]]:
    """Like `score_table`, with a result for each pipeline. Rows outside `period` are not scored.

    With `read_ahead`, a second thread reads the next batch and its windows while one is scored.
    """
    if history is not None and not group.needs_store:
        log.warning(
            "model %s uses no history, so %s is not read", group.cards[0].name, history.name
        )

    def batches(table: Table) -> Iterator[tuple[Batch, OwnWindows]]:
        if period and table.roles.time is None:
            raise UsageError(f"--from and --to need the time column of {table.name}: give --time")
        bounds = period.in_seconds(table.clock)
        if group.needs_store:
            store = group.new_store()
            for batch, windows in _with_windows(group, store, table, source, history, bounds):
                yield batch, group.own_windows(batch, windows, store)
            return
        for batch in table:
            if len(within := batch[bounds.contains(batch.times)] if period else batch):
                yield within, [None] * len(group.pipelines)

    def results(
        table: Table, batches: Iterator[tuple[Batch, OwnWindows]]
    ) -> Iterator[list[BatchResult]]:
        notes = [RuleWarnings() for _ in group.pipelines]
        for batch, windows in batches:
            found = group.run(batch, windows)
            for result, warnings in zip(found, notes, strict=True):
                for number in batch.positions[result.unscored]:
                    raise FraudstreamError(f"{table.name}, data row {number}: {NO_SCORE.detail}")
                if result.decisions.rules:
                    warnings.add(result.decisions.rules)
            yield found
        said = (line for each in notes for line in each.sentences(table.name, table.unreadable))
        for sentence in dict.fromkeys(said):
            log.warning("%s", sentence)

    with (
        _open(group.cards, group.rule_sets, source, keep, labels) as table,
        ThreadPoolExecutor(1) as thread,
    ):
        read = _read_ahead(batches(table), thread) if read_ahead else batches(table)
        yield table, results(table, read)


def _read_ahead(items: Iterator[Item], thread: Executor) -> Iterator[Item]:
    coming = thread.submit(next, items, None)
    while (item := coming.result()) is not None:
        coming = thread.submit(next, items, None)
        yield item


def _with_windows(
    group: PipelineGroup,
    store: "FeatureStore",
    table: Table,
    source: Source,
    history: Source | None,
    bounds: Bounds,
) -> Iterator[tuple[Batch, "WindowValues"]]:
    from fraudstream.features.offline import add_labelled, load_history, read_in_time_order

    card = group.cards[0]
    rows = _under_model_names(card, table)

    def load(until: float) -> list[Batch]:
        if history is None:
            return []
        with _open(group.cards, group.rule_sets, history) as earlier:
            ties = load_history(store, _under_model_names(card, earlier), until, earlier.name)
        if earlier.skipped:
            log.warning("Skipped %s bad rows of %s.", f"{earlier.skipped:,}", earlier.name)
        return ties

    if source.is_pipe or _is_in_time_order(card, source):
        batches = _checked_for_time_order(rows, table.name)
        first = next(batches)
        assert first.times is not None
        yield from read_in_time_order(store, chain([first], batches), load(first.times[0]), bounds)
        return
    # Out of time order, any row can be part of the history of any other.
    whole = Batch.concatenate(list(rows))
    assert whole.times is not None
    ties = load(whole.times.min())
    added = add_labelled(store, whole)
    for tied in ties:
        add_labelled(store, tied)
    within = np.flatnonzero(bounds.contains(whole.times))
    for start in range(0, len(within), MAX_ROWS_AT_ONCE):
        part = within[start : start + MAX_ROWS_AT_ONCE]
        yield whole[part], store.read(added[part])


def _under_model_names(card: ModelCard, table: Table) -> Iterator[Batch]:
    """Windows know their fields by name, and an option such as --entity can name another column."""
    needed, found = card.roles, table.roles
    has_entities = len(found.entities) == len(needed.entities)
    if card.history and not (has_entities and (found.amount or not needed.amount)):
        raise UsageError(
            f"the model's history needs {', '.join(needed.entities)} as entities"
            f"{' and an amount' if needed.amount else ''}, and {table.name} lacks one: "
            "add the column, or name it with --entity or --amount"
        )
    pairs = zip(needed.entities, found.entities, strict=True) if card.history else ()
    names = {
        ours: theirs
        for ours, theirs in [(needed.time, found.time), *pairs]
        if ours and theirs and ours != theirs
    }
    for batch in table:
        fields = {**batch.fields, **{ours: batch.fields[theirs] for ours, theirs in names.items()}}
        yield replace(batch, fields=fields)


def _is_in_time_order(card: ModelCard, source: Source) -> bool:
    """Reads only the times. The pass that scores reports any bad rows."""
    with open_table(
        replace(source, on_skip=None, skip_bad_rows=True),
        inputs=Schema(clock=card.features.clock),
        card_roles=Roles(time=card.roles.time),
        labels=False,
    ) as table:
        order = TimeOrder()
        try:
            return all(order.first_late(batch) is None for batch in table)
        except FraudstreamError:
            return True


def _checked_for_time_order(batches: Iterator[Batch], name: str) -> Iterator[Batch]:
    order = TimeOrder()
    for batch in batches:
        if (number := order.first_late(batch)) is not None:
            raise FraudstreamError(
                f"{name}, data row {number}: earlier than a row before it, and "
                "history needs time order: sort the rows, or give a file and not a pipe"
            )
        yield batch
