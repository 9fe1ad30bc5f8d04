"""Merges the partitions of a topic by event time, as Kafka Streams does.

The watermark is the earliest time that a partition with lag may still deliver. Rows before it are
released, so rows of one time stay together. A partition at its end holds a row back only while the
row is new. Each partition's rows are released in their own order, so that offsets can be committed.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fraudstream.features.windows.events import Flags, Floats, Integers

LARGEST_TIE = 50_000
"""If there are more rows of one time than this, they are released in parts."""


class Release(NamedTuple):
    rows: Flags
    waiting_for: set[int]
    """The partitions with lag that hold the watermark back. They must not be paused."""
    is_cut: bool
    """Whether more rows are ready than the limit allowed."""


def release(
    partitions: Integers,
    times: Floats,
    is_new: Flags,
    followed: Collection[int],
    lagging: Collection[int],
    limit: int,
) -> Release:
    """Choose from the rows that are held, which come in their order of arrival.

    `lagging` names those of the `followed` partitions that have messages which did not arrive yet.
    A row whose time is NaN, such as a dead letter, goes with its neighbours.
    """
    turns, reached = np.empty(len(times)), dict.fromkeys(followed, -math.inf)
    order = partitions.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(partitions[order])) + 1):
        turns[rows] = own = _turns(times[rows])
        if len(rows) > 1:  # The last row's time is not trusted until the next row confirms it.
            reached[int(partitions[rows[0]])] = own[-2]
    watermark = min((reached[partition] for partition in lagging), default=math.inf)
    ready = turns < watermark
    if is_new.any():
        ready &= (turns < min(reached.values())) | (turns <= turns[~is_new].max(initial=-math.inf))
    ready |= turns == -math.inf
    if np.count_nonzero(tied := turns == watermark) > LARGEST_TIE:
        ready |= tied
    count = np.count_nonzero(ready)
    if count > limit:
        ready &= turns <= np.partition(turns[ready], limit - 1)[limit - 1]
    if np.count_nonzero(ready) > limit + LARGEST_TIE:
        ready[turns.argsort(kind="stable")[limit:]] = False
    waiting_for = {partition for partition in lagging if reached[partition] == watermark}
    return Release(ready, waiting_for, bool(np.count_nonzero(ready) < count))


def _turns(times: Floats) -> Floats:
    """The time at which each row's turn comes. One stray future time does not block the rest."""
    confirmed = np.fmin(times, np.append(times[1:], np.nan))
    return np.maximum.accumulate(np.where(np.isnan(confirmed), -np.inf, confirmed))
