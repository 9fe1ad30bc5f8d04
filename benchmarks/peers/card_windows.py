"""The history features of fraudstream 0.1.0 for the stateful peer, a batch at a time.

It takes every short cut that the handbook's rows allow: whole seconds, time order, no missing
value and no outcomes. So each transaction counts as genuine after the label delay. A card's state
is 8 bytes for each transaction in its longest window and that delay.
"""

from datetime import datetime
from operator import attrgetter

import msgspec
import numpy as np
from job import JOB, open_session

HOUR, DAY = 3600, 86_400
WINDOWS = np.array([[1], [7], [30]]) * DAY
LONGEST = 30 * DAY
LABEL_DELAY = 7 * DAY
RECENT = 64
ROWS_AT_ONCE = 2000
EVENT = np.dtype([("time", "<u4"), ("thousandths", "<i4")])

# With no fraud these are "never", and the other features of frauds are 0.
UNKNOWN = [30 * ("days since known" in name) for name in JOB["inputs"]]
FIRST_FEATURE = JOB["inputs"].index("CUSTOMER_ID count 1d")
KNOWN = JOB["inputs"].index("CUSTOMER_ID known outcomes 1d")
SINCE_GENUINE = JOB["inputs"].index("CUSTOMER_ID days since known genuine")
AMOUNT, HOUR_OF_DAY, WEEKDAY = map(
    JOB["inputs"].index, ["TX_AMOUNT", "TX_DATETIME (hour)", "TX_DATETIME (weekday)"]
)


class Transaction(msgspec.Struct, gc=False):
    id: str
    TX_DATETIME: datetime
    TX_AMOUNT: float


decode = msgspec.json.Decoder(Transaction).decode
score = open_session()


def alerts_in(values, counts, states):
    """The id and score of each alert, and the cards' new states.

    `values` go card by card, and `counts` says how many each card has.
    """
    rows = list(map(decode, values))
    amounts = np.fromiter(map(attrgetter("TX_AMOUNT"), rows), float, len(rows))
    moments = map(datetime.timestamp, map(attrgetter("TX_DATETIME"), rows))
    times = np.fromiter(moments, float, len(rows)).astype(np.int64)

    cards, kept = np.arange(len(states)), np.array(list(map(len, states))) // EVENT.itemsize
    places = np.arange(len(rows)) + kept.cumsum().repeat(counts)
    events = np.empty(len(rows) + kept.sum(), EVENT)
    old = np.ones(len(events), bool)
    old[places] = False
    events.view("<u8")[old] = np.frombuffer(b"".join(states), "<u8")
    events["time"][places], events["thousandths"][places] = times, np.rint(amounts * 1000)
    # Card, then time: the differences within a card are seconds.
    clock = (cards << 32).repeat(kept + counts) | events["time"]
    firsts = clock.searchsorted(clock[places] - WINDOWS, "right")
    totals = np.concatenate([[0], events["thousandths"].cumsum(dtype=np.int64)])
    padded = np.concatenate([events["thousandths"][::-1], np.zeros(RECENT)], dtype=np.float32)
    before = np.lib.stride_tricks.sliding_window_view(padded, RECENT)[::-1]

    inputs = np.tile(np.float32(UNKNOWN), (len(rows), 1))
    inputs[:, AMOUNT] = amounts
    inputs[:, HOUR_OF_DAY], inputs[:, WEEKDAY] = times // HOUR % 24, (times // DAY + 3) % 7
    due = clock[places] - LABEL_DELAY
    oldest, newest = clock.searchsorted(due - WINDOWS, "right"), clock.searchsorted(due, "right")
    inputs[:, KNOWN : KNOWN + len(WINDOWS)] = (newest - oldest).T
    inputs[:, SINCE_GENUINE] = np.where(newest > oldest[-1], due - clock[newest - 1], LONGEST) / DAY
    alerts = []
    for at in range(0, len(rows), ROWS_AT_ONCE):
        part = slice(at, at + ROWS_AT_ONCE)
        features = spending(clock, totals, before, places[part], firsts[:, part])
        inputs[part, FIRST_FEATURE : FIRST_FEATURE + len(features)] = features.T
        scores = score(inputs[part])
        for row in np.flatnonzero(scores >= JOB["threshold"]).tolist():
            alerts.append((rows[at + row].id, float(scores[row])))

    lasts, content = np.cumsum(counts) - 1, events.tobytes()
    edges = np.array([oldest[-1, lasts], places[lasts] + 1]) * EVENT.itemsize
    return alerts, [content[start:stop] for start, stop in edges.T.tolist()]


def spending(clock, totals, before, places, firsts):
    """`before[place]` has the amounts that came before it, the latest first."""
    rows, earlier = np.arange(len(places)), places - firsts
    sums = totals[places + 1] - totals[firsts]
    means = sums / (earlier + 1)
    own = before[places + 1, 0]
    reach = np.minimum(earlier, RECENT)
    seen = reach[-1]

    recent = before[places]
    recent[np.arange(RECENT) >= seen[:, None]] = np.inf
    bounds = np.stack([rows * RECENT + np.zeros_like(reach), rows * RECENT + reach], axis=-1)
    largest = np.maximum.reduceat(np.append(recent, recent[0, 0]), bounds.ravel())[::2]
    largest = np.where(reach > 0, largest.reshape(reach.shape), 0)
    quarter = (seen - 1) // 4
    ranked = np.sort(recent)[rows, [quarter, (seen - 1) // 2, seen - 1 - quarter]]
    low, usual, high = np.where(seen > 0, ranked, own)
    beyond = recent > (high + 1.5 * (high - low))[:, None]
    bits = np.packbits(beyond, bitorder="little").view("<u8")
    unusual = np.bitwise_count(bits & ~(~np.uint64(0) << reach.astype(np.uint64)))

    def days_back(any_seen, steps):
        return np.where(any_seen > 0, clock[places] - clock[places - steps], LONGEST) / DAY

    def over(amount, base):
        return np.where(amount == base, 1, amount / np.maximum(abs(base), 1)).clip(-100, 100)

    return np.vstack(
        [
            earlier + 1,
            days_back(seen, 1),
            sums / 1000,
            means / 1000,
            usual / 1000,
            over(own, usual),
            over(own, high),
            over(own, means[-1]),
            over(means, usual),
            over(largest, usual),
            unusual,
            days_back(unusual[-1], 1 + beyond.argmax(axis=1)),
        ],
        dtype=np.float32,
    )
