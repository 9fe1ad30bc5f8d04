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
LOOK_AHEAD = 64
"""A power of two. A row can be a stray if this many rows after it are all earlier."""


class ReleasedRows(NamedTuple):
    rows: Flags
    waiting_for: set[int]
    """The partitions with lag that hold the watermark back. They must not be paused."""
    is_cut: bool
    """Whether more rows are ready than the limit allowed."""
    until: float
    """The time up to which rows have been released."""


def release(
    partitions: Integers,
    times: Floats,
    is_new: Flags,
    followed: Collection[int],
    lagging: Collection[int],
    limit: int,
    until: float = -math.inf,
) -> ReleasedRows:
    """Choose from the rows that are held, which come in their order of arrival.

    `lagging` names those of the `followed` partitions that have messages which did not arrive yet.
    A row whose time is NaN, such as a dead letter, goes with its neighbours.
    `until` comes from the release before this one.
    """
    turns, reached = np.empty(len(times)), dict.fromkeys(followed, -math.inf)
    order = partitions.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(partitions[order])) + 1):
        turns[rows], reached[int(partitions[rows[0]])] = _turns(times[rows], until)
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
    until = float(turns[ready].max()) if count else until
    return ReleasedRows(ready, waiting_for, bool(np.count_nonzero(ready) < count), until)


def _turns(times: Floats, until: float) -> tuple[Floats, float]:
    """The time at which each row's turn comes, and the time that the partition has surely reached.

    A row's time is trusted once a later row confirms it. A stray time in the future must not block
    the rows behind it, but old rows that are sent again must not hurry the row before them.
    """
    rows = np.flatnonzero(~np.isnan(times))
    own, turns = times[rows], np.full(len(times), -np.inf)
    if not len(rows):
        return turns, -math.inf
    turns[rows], first_in_doubt = own, len(rows) - 1
    if (own[1:] < own[:-1]).any():
        following, step = np.append(own[1:], -np.inf), 1
        while step < LOOK_AHEAD:
            following[:-step], step = np.maximum(following[:-step], following[step:]), 2 * step
        is_unconfirmed, decided = following < own, max(0, len(own) - LOOK_AHEAD)
        goes_on = own[LOOK_AHEAD:] >= np.append(until, own)[:decided]
        turns[rows[:decided][is_unconfirmed[:decided] & goes_on]] = -np.inf
        first_in_doubt = decided + int(is_unconfirmed[decided:].argmax())
    turns, row = np.maximum.accumulate(turns), rows[first_in_doubt]
    if len(times) - row > LARGEST_TIE:  # Only messages without a time follow.
        return turns, float(turns[-1])
    return turns, float(turns[row - 1]) if row else -math.inf
