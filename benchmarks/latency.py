"""The time from a transaction's scheduled send until a subscriber sees its alert, open-loop."""

import gc
import time
from itertools import cycle

import numpy as np
from confluent_kafka import Producer

from benchmarks.backlog import RUN, alerting, first_rows, with_new_topic
from benchmarks.contenders import COMMITTING_ON_A_TIMER, SCORE, SCORERS
from benchmarks.drain import watched
from benchmarks.rounds import once_each
from fraudstream.codecs.encoding import JsonEncoder

RATE = 10_000
FRAUD_EVERY = 101
TICK_SECONDS = 0.002
WARM_UP_SECONDS = 2
BROKER_WARM_UP_SECONDS = 30
ROUND_SECONDS = 3
COMMIT_MS = (30, 10, 5, 2)
POOL_ROWS = 100_000


def latency(stand):
    """A peer that commits on a timer runs at the interval that a short sweep finds best."""
    load = Load(stand)
    warm = time.monotonic() + BROKER_WARM_UP_SECONDS
    timed = [each for each in SCORERS if each.key in COMMITTING_ON_A_TIMER]

    def at_its_best(contender):
        while time.monotonic() < warm:  # Or the first in turn would meet a slower broker.
            trial(stand, SCORE, load, None, ROUND_SECONDS)
        tried = sweep(stand, contender, load, COMMIT_MS if contender in timed else [None])
        best = min(tried, key=tried.get)
        figures = trial(stand, contender, load, best, stand.rounds * ROUND_SECONDS)
        return figures | {"commit_ms": best, "sweep": tried if best else {}}

    return once_each(stand, [SCORE, *timed], at_its_best)


def sweep(stand, contender, load, intervals):
    """The p99 at ever shorter intervals, until it is clearly worse."""
    tried = {}
    for interval in intervals:
        tried[interval] = trial(stand, contender, load, interval, ROUND_SECONDS)["p99_ms"]
        if tried[interval] > 2 * min(tried.values()):
            break
    return tried


class Load:
    """Endless numbered messages of real rows. One in `FRAUD_EVERY` repeats a row that alerts."""

    def __init__(self, stand):
        self._frauds, self._others = [], []
        for batch in first_rows(stand.data, stand.model, POOL_ROWS):
            rows = batch.rows
            values = JsonEncoder(batch.table.columns, RUN).encode([""] * len(rows), batch.data())
            for value, alerts in zip(values, alerting(stand.model, rows), strict=True):
                (self._frauds if alerts else self._others).append(value.removeprefix(b'{"id":"'))

    def message(self, number):
        turn, ordinary = divmod(number, FRAUD_EVERY)
        pool, index = (self._others, number) if ordinary else (self._frauds, turn)
        return b'{"id":"%d%b' % (number, pool[index % len(pool)])

    def frauds(self, numbers):
        return [number for number in numbers if number % FRAUD_EVERY == 0]


def trial(stand, contender, load, commit_ms, seconds):
    settings = with_new_topic(stand.settings)
    producer = Producer({"bootstrap.servers": settings.bootstrap, "linger.ms": 0.3})
    partitions = cycle(range(settings.partitions))

    def send(numbers):
        """To one partition, and the next call to the next: a request a tick, and no lingering."""
        partition = next(partitions)
        for number in numbers:
            producer.produce(settings.topic, load.message(number), None, partition)
        producer.poll(0)

    backlog = range(contender.warm_up_rows)
    paced = range(backlog.stop, backlog.stop + (WARM_UP_SECONDS + seconds) * RATE)
    with watched(stand, contender, settings, commit_ms) as scorer:
        for first in backlog[::1000]:
            send(backlog[first : first + 1000])
            producer.flush()
        before = scorer.expect(set(map(str, load.frauds(backlog))))
        due, late = pace(paced, send, scorer.listen)
        producer.flush()
        after = scorer.expect(set(map(str, load.frauds(range(paced.stop)))))

    warm = WARM_UP_SECONDS * RATE
    waits = [scorer.seen[str(n)] - due[n - paced.start] for n in load.frauds(paced[warm:])]
    p50, p99, longest = (np.percentile(waits, [50, 99, 100]) * 1000).tolist()
    elapsed = after.seconds - before.seconds
    return {
        "alerts": len(waits),
        "p50_ms": p50,
        "p99_ms": p99,
        "max_ms": longest,
        "sent_late_p99_ms": float(np.percentile(late[warm:], 99) * 1000),
        "core_share": (after.cpu - before.cpu) / elapsed,
        "others_busy": (after.others_busy - before.others_busy) / elapsed,
    }


def pace(numbers, send, listen):
    """Send on a fixed schedule, whatever comes back. Returns when each was due, and how late."""
    gc.collect()
    due = time.monotonic() + np.arange(len(numbers)) / RATE
    late, sent = np.zeros(len(numbers)), 0
    while sent < len(numbers):
        now = time.monotonic()
        ready = int(due.searchsorted(now, "right"))
        send(numbers[sent:ready])
        late[sent:ready], sent = now - due[sent:ready], ready
        listen(TICK_SECONDS)
    return due, late
