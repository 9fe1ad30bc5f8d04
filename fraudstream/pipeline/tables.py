"""Runs the pipeline over a table."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

from fraudstream.batch.batch import Batch
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.history.offline import TimeOrder, all_features, next_features
from fraudstream.features.history.store import FeatureStore
from fraudstream.features.inputs import Inputs
from fraudstream.model.card import ModelCard
from fraudstream.pipeline.pipeline import NO_SCORE, BatchResult, History, Pipeline
from fraudstream.tables import Source, Table, open_table

log = logging.getLogger(__name__)


def open_for(
    card: ModelCard, source: Source, keep: Sequence[str] = (), *, labels: bool = True
) -> AbstractContextManager[Table]:
    """Open a table with the columns that the model reads, and those in `keep`.

    Without `labels`, the label is read only if the model's history needs it.
    """
    events = card.history is not None
    return open_table(
        source,
        inputs=card.features,
        card_roles=card.roles,
        keep=keep,
        events=events,
        labels=labels or events,
    )


@contextmanager
def score_table(
    pipeline: Pipeline, source: Source, keep: Sequence[str] = (), *, labels: bool = True
) -> Iterator[tuple[Table, Iterator[BatchResult]]]:
    """Yields the open table, and its results in the order of its rows.

    Memory is constant, unless a model with history meets a file that is out of time order.
    """
    card = pipeline.model.card

    def results(table: Table) -> Iterator[BatchResult]:
        history = _history(card, source, keep, table)
        for batch in table:
            result = pipeline.run(batch, history)
            for number in batch.positions[result.unscored]:
                raise FraudstreamError(f"{table.name}, data row {number}: {NO_SCORE.detail}")
            yield result

    with open_for(card, source, keep, labels=labels) as table:
        yield table, results(table)


def _history(card: ModelCard, source: Source, keep: Sequence[str], table: Table) -> History | None:
    spec, roles = card.history, table.roles
    if spec is None:
        return None
    if len(roles.entities) != len(spec.entities) or (spec.amount and not roles.amount):
        raise UsageError(
            f"the model's history needs {', '.join(spec.entities)} as entities"
            f"{' and an amount' if spec.amount else ''}: omit --entity and --amount"
        )
    if roles.label is None:
        log.warning("%s has no labels, so no card or other entity has known frauds", table.name)
    streaming, order = partial(next_features, FeatureStore(spec, stored=False)), TimeOrder()

    def checked(batch: Batch) -> Inputs:
        if (number := order.first_late(batch)) is not None:
            raise FraudstreamError(
                f"{table.name}, data row {number}: earlier than a row before it, and "
                "history needs time order: sort the rows, or give a file and not a pipe"
            )
        return streaming(batch)

    def read_again() -> Iterator[Batch]:
        with open_for(card, replace(source, on_skip=None), keep) as again:
            yield from again

    if source.is_pipe:
        return checked
    if all(order.first_late(batch) is None for batch in read_again()):
        return streaming
    whole = Batch.concatenate([batch.with_roles_only() for batch in read_again()])
    features, positions = all_features(spec, whole), whole.positions
    return lambda batch: features[positions.searchsorted(batch.positions)]
