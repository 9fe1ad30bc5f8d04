"""The window store's speed and memory on synthetic payments, in process CPU time.

Run it as `python -m benchmarks.window_store [EVENTS]`.
"""

import sys
import time

import numpy as np

from fraudstream.features.spec import DAY
from fraudstream.features.windows import changelog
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


def restore(events, outcomes):
    blocks = [changelog.encode(events[at : at + BATCH]) for at in range(0, len(events), BATCH)]
    started, store = time.process_time(), WindowStore(PLAIN + DISTINCT + RATES)
    store.add_outcomes(outcomes)
    for block in blocks:
        added = store.add(changelog.decode(block))
    store.read(added.rows)
    return f"{time.process_time() - started:.1f} s, {store.nbytes / len(store):.0f} bytes an event"


def main(rows):
    year = payments(350_000, cards=400, days=365)
    steady(PLAIN + DISTINCT + RATES, year[:50_000], BATCH)  # This compiles the loops.
    many, hot = payments(rows, cards=rows // 5), payments(1_100_000, cards=1)
    for name, definitions in (("30 features", PLAIN), ("distinct", DISTINCT), ("6 rates", RATES)):
        print(f"{name}, 400 cards: {steady(definitions, year, 300_000):.2f} µs a row")
        print(f"{name}, {rows // 5:,} cards: {steady(definitions, many, rows // 10):.2f} µs a row")
        print(f"{name}, one card with a million: {steady(definitions, hot, 100_000):.2f} µs a row")
        print(f"{name}, batches of one: {steady(definitions, year[:50_000], 2000, 1):.0f} µs a row")
    print(f"Restore of {rows:,} events with chargebacks: {restore(many, chargebacks(many))}")
    labels = np.arange(rows) % 200 == 0
    full = Outcomes(many.ids, labels, many.times + 7 * DAY, many.times, many.keys, many.values)
    print(f"The same with a full outcome for each: {restore(many, full)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000_000)
