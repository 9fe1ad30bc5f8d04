"""Runs the pipeline over a table."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from fraudstream.batch.batch import Batch
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.time_order import TimeOrder
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.pipeline import NO_SCORE, BatchResult, Pipeline
from fraudstream.pipeline.rules.table_warnings import RuleWarnings
from fraudstream.tables import Source, Table, open_table
from fraudstream.tables.table import MAX_ROWS_AT_ONCE

if TYPE_CHECKING:
    from fraudstream.features.values import WindowValues
    from fraudstream.pipeline.rules.rule_set import RuleSet

log = logging.getLogger(__name__)


@contextmanager
def open_for(
    card: ModelCard,
    source: Source,
    keep: Sequence[str] = (),
    *,
    labels: bool = True,
    rules: "RuleSet | None" = None,
    times_as_text: bool = False,
) -> Iterator[Table]:
    """Open a table with the columns that the model and the rules read, and those in `keep`.

    Without `labels`, the label is read only if a window needs it. `times_as_text` leaves the times
    that only rules read as they are written, so that they can be sent on even where one is missing.
    """
    events = card.history is not None
    extra = dict(rules.fields) if rules else {}
    if times_as_text:
        extra |= {name: "category" for name, kind in extra.items() if kind == "time"}
    windows = rules.windows if rules else ()
    with open_table(
        source,
        inputs=card.fields,
        card_roles=card.roles,
        keep=keep,
        events=events,
        labels=labels or events or any(window.uses_outcomes for window in windows),
        extra=extra,
    ) as table:
        if rules:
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
    card = pipeline.model.card
    if history is not None and pipeline.window_plan is None:
        log.warning("model %s uses no history, so %s is not read", card.name, history.name)

    def results(table: Table) -> Iterator[BatchResult]:
        notes = RuleWarnings()
        batches: Iterator[tuple[Batch, WindowValues | None]] = (
            ((batch, None) for batch in table)
            if pipeline.window_plan is None
            else _with_windows(pipeline, table, source, history)
        )
        for batch, windows in batches:
            result = pipeline.run(batch, windows)
            for number in batch.positions[result.unscored]:
                raise FraudstreamError(f"{table.name}, data row {number}: {NO_SCORE.detail}")
            if result.decisions.rules:
                notes.add(result.decisions.rules)
            yield result
        for sentence in notes.sentences(table.name, table.unreadable):
            log.warning("%s", sentence)

    with open_for(card, source, keep, labels=labels, rules=pipeline.rules) as table:
        yield table, results(table)


def _with_windows(
    pipeline: Pipeline, table: Table, source: Source, history: Source | None
) -> Iterator[tuple[Batch, "WindowValues"]]:
    from fraudstream.features.offline import add_labelled, load_history, read_in_time_order

    card, store = pipeline.model.card, pipeline.new_store()
    rows = _under_model_names(card, table)

    def load(until: float) -> list[Batch]:
        if history is None:
            return []
        with open_for(card, history, labels=False, rules=pipeline.rules) as earlier:
            ties = load_history(store, _under_model_names(card, earlier), until, earlier.name)
        if earlier.skipped:
            log.warning("Skipped %s bad rows of %s.", f"{earlier.skipped:,}", earlier.name)
        return ties

    if source.is_pipe or _is_in_time_order(card, source):
        batches = _checked_for_time_order(rows, table.name)
        first = next(batches)
        assert first.times is not None
        yield from read_in_time_order(store, chain([first], batches), load(first.times[0]))
        return
    # Out of time order, any row can be part of the history of any other.
    whole = Batch.concatenate(list(rows))
    assert whole.times is not None
    ties = load(whole.times.min())
    added = add_labelled(store, whole)
    for tied in ties:
        add_labelled(store, tied)
    for start in range(0, len(whole), MAX_ROWS_AT_ONCE):
        part = slice(start, start + MAX_ROWS_AT_ONCE)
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
