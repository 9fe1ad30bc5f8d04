"""Features from a card's own transactions.

A window of length w ends with the transaction itself, and starts just after w before it. The usual
amount is the median of the card's last `RECENT` earlier amounts within the longest window, and the
usual high is their upper quartile; with none, both are the amount itself. An amount is unusual
beyond Tukey's fence. The unusual ones and the largest (0 if none) are sought among those same
earlier amounts. "Never" is as many days as the longest window has.
"""

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.history.batches import PARTS, Floats, Integers
from fraudstream.features.history.spec import DAY, HistorySpec
from fraudstream.features.history.timelines import Timelines

RECENT = 64
FENCE = 1.5
"""In interquartile ranges above the upper quartile."""
LARGEST_RATIO = 100.0


def spending(
    spec: HistorySpec, cards: Timelines, start: Integers, places: Integers, floors: Floats
) -> list[Floats]:
    """For the events at `places`, which see nothing at or before their `floors`."""
    times = cards.times[places]
    edges = np.maximum(times - np.array(spec.windows)[:, None], floors)
    firsts = cards.after(start, places, edges)
    earlier = places - firsts

    def days_since(seen: Integers, where: Integers) -> Floats:
        return np.where(seen > 0, times - cards.times.take(where, mode="clip"), spec.longest) / DAY

    counts = earlier + 1.0
    columns = [*counts, days_since(earlier[-1], places - 1)]
    if spec.amount is None:
        return columns
    sums = cards.sums(firsts, places + 1)
    means = sums / counts

    own, steps = cards.amounts[places].astype(np.float32), np.arange(RECENT)
    seen = np.minimum(earlier[-1], RECENT)
    recent = cards.amounts.take(places[:, None] - 1 - steps, mode="clip").astype(np.float32)
    recent[steps >= seen[:, None]] = np.inf
    rows, reach = np.arange(len(own)), np.minimum(earlier, RECENT)
    largest = np.where(reach > 0, np.maximum.accumulate(recent, axis=1)[rows, reach - 1], 0)
    ranks = np.array([(seen - 1) // 4, (seen - 1) // 2, seen - 1 - (seen - 1) // 4])
    low, usual, high = np.where(seen > 0, np.sort(recent)[rows, ranks], own)
    unusual = recent > (high + FENCE * (high - low))[:, None]
    flags = np.packbits(unusual, axis=1, bitorder="little").view("<u8")[:, 0]
    in_window = flags & ~(~np.uint64(0) << reach.astype(np.uint64))
    unusuals = np.bitwise_count(in_window)
    return [
        *columns,
        *(sums / PARTS),
        *(means / PARTS),
        usual / PARTS,
        _ratio(own, usual),
        _ratio(own, high),
        _ratio(own, means[-1]),
        *_ratio(means, usual),
        *_ratio(largest, usual),
        *unusuals,
        days_since(unusuals[-1], places - 1 - unusual.argmax(axis=1)),
    ]


def _ratio(amounts: NDArray[np.floating], usual: NDArray[np.floating]) -> Floats:
    ratios = np.where(amounts == usual, 1, amounts / np.maximum(np.abs(usual), 1))
    return ratios.clip(-LARGEST_RATIO, LARGEST_RATIO)
