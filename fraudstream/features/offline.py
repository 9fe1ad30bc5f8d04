"""Reads the windows of a table's rows as a stream in time order would see them."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fraudstream.batch.batch import Batch
from fraudstream.batch.time_range import ALL_TIMES, Bounds
from fraudstream.features.spec import DAY
from fraudstream.features.store import LIVE_RUN, AddedRows, FeatureStore
from fraudstream.features.values import WindowValues

log = logging.getLogger(__name__)

LONGEST_PAUSE = 0.1
"""As a share of the longest window. After a longer pause, transactions are probably missing."""


def add_labelled(store: FeatureStore, batch: Batch) -> AddedRows:
    """Add a table's rows. Each fraud becomes known at the end of the label delay.

    The other rows need no outcome, because they count as genuine from then on.
    """
    if batch.labels is not None and len(frauds := batch[np.flatnonzero(batch.labels == 1)]):
        assert frauds.times is not None
        store.add_outcomes(frauds, frauds.times + store.plan.label_delay)
    return store.add(batch)


def load_history(
    store: FeatureStore, batches: Iterable[Batch], until: float, name: str
) -> list[Batch]:
    """Add the rows before a time, and return those at exactly that time without adding them.

    The table that begins at `until` may hold these too, and there they must not look like repeats.
    """
    ties, later, last = [], 0, -math.inf
    for batch in batches:
        assert batch.times is not None
        if len(earlier := np.flatnonzero(batch.times < until)):
            add_labelled(store, batch[earlier])
            store.expire(until)
            last = max(last, batch.times[earlier].max())
        if len(tied := np.flatnonzero(batch.times == until)):
            ties.append(batch[tied])
        later += int((batch.times > until).sum())
    if later:
        log.warning(
            "Ignored %s rows of %s, which are later than the first row to be scored.",
            *(f"{later:,}", name),
        )
    if max(DAY, store.plan.longest * LONGEST_PAUSE) < until - last < math.inf:
        log.warning(
            "%s ends %.0f days before the first row to be scored, so it cannot fill the windows.",
            *(name, (until - last) / DAY),
        )
        store.run(LIVE_RUN).mark_gap(until)
    return ties


def read_in_time_order(
    store: FeatureStore,
    batches: Iterable[Batch],
    ties: Sequence[Batch] = (),
    period: Bounds = ALL_TIMES,
) -> Iterator[tuple[Batch, WindowValues]]:
    """For batches in time order. The store keeps only what its windows need.

    The rows outside the period are added, but they are not read.
    """
    for batch in _cut_between_times(batches):
        added = add_labelled(store, batch)
        for tied in ties:
            add_labelled(store, tied)
        if (within := period.contains(batch.times)).all():
            yield batch, store.read(added)
        elif within.any():
            yield batch[within], store.read(added[within])
        store.expire()
        ties = ()


def _cut_between_times(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same rows, in batches that never separate rows of one time."""
    held: list[Batch] = []
    for batch in batches:
        assert batch.times is not None
        cut = int(batch.times.searchsorted(batch.times[-1]))
        if cut or (held and held[-1].times[-1] < batch.times[0]):  # type: ignore[index]
            yield Batch.concatenate([*held, batch[:cut]])
            held = []
        held.append(batch[cut:])
    if held:
        yield Batch.concatenate(held)
