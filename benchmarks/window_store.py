"""What a card with a million transactions in its window costs the window store, in CPU time.

`make bench-cards` includes this. To run it alone: `python -m benchmarks.window_store`.
"""

import time

import numpy as np

from fraudstream.features.spec import DAY
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Events, Outcomes
from fraudstream.features.windows.store import WindowStore

BATCH = 5000
WINDOWS = (120, 3600, DAY, 7 * DAY, 30 * DAY)
AGGREGATES = ("window_sum", "window_avg", "window_max")
PLAIN = [
    *(Definition("window_count", e, window=w) for e in ("card", "merchant") for w in WINDOWS),
    *(Definition(function, "card", "amount", w) for function in AGGREGATES for w in WINDOWS),
    *(Definition("previous", "card", "amount", n=n) for n in (1, 2, 3)),
    *(Definition("seconds_since", entity) for entity in ("card", "merchant")),
]
DISTINCT = [Definition("window_distinct", "card", "merchant")]
RATES = [Definition("fraud_rate", e, window=w) for e in ("card", "merchant") for w in WINDOWS[2:]]


def payments(rows, cards, days=29):
    random = np.random.default_rng(0)
    keys = {
        "card": random.integers(1, cards + 1, rows, np.uint64),
        "merchant": random.integers(1, max(cards // 20, 700), rows, np.uint64),
    }
    times, ids = np.linspace(0, days * DAY, rows), random.integers(1, 2**63, rows, np.uint64)
    return Events(times, ids, keys, {"amount": random.lognormal(3, 1, rows).round(2)})


def chargebacks(events):
    frauds = events[::200]
    return Outcomes(frauds.ids, np.ones(len(frauds), np.bool_), frauds.times + 10 * DAY)


def microseconds_a_row(store, events, batch=BATCH):
    parts = [events[at : at + batch] for at in range(0, len(events), batch)]
    started = time.process_time()
    for part in parts:
        store.read(store.add(part).rows)
        store.expire()
    return (time.process_time() - started) / len(events) * 1e6


def steady(definitions, events, timed, batch=BATCH):
    """The cost of the last `timed` events, once the store holds the others."""
    store = WindowStore(definitions)
    store.add_outcomes(chargebacks(events))
    store.read(store.add(events[:-timed]).rows[-1:])
    return microseconds_a_row(store, events[-timed:], batch)


def busy_card_ratio():
    """The cost of a row on one such card, over its cost on cards with five transactions each."""
    definitions, rows, timed = PLAIN + DISTINCT + RATES, 1_100_000, 100_000
    steady(definitions, payments(50_000, cards=400), BATCH)  # This compiles the loops.
    busy, quiet = (steady(definitions, payments(rows, cards), timed) for cards in (1, rows // 5))
    return busy / quiet


if __name__ == "__main__":
    print(f"A row of a busy card costs {busy_card_ratio():.2f} times as much as a quiet card's.")
