"""The store against the naive reference, however the input is cut, ordered or repeated."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.features.windows import changelog, store
from fraudstream.features.windows.definitions import FUNCTIONS, Definition
from fraudstream.features.windows.events import Events
from fraudstream.features.windows.store import WindowStore
from tests.core.features.windows.reference import Outcome, Payment, as_events, as_outcomes, expected

DELAY, WAIT, LATENESS = 5, 12, 8
SHOPS = [0, 1 << 20, 2 << 20, 3 << 40]
AMOUNTS = [math.nan, 0.0, -0.0, -2.5, 0.125, 1.0, 1.0, 2.0, 3.0, 70.0, 4096.5]
DEFINITIONS = [
    *(
        Definition(name, entity, "amount" * function.takes_value, window)
        for name, function in FUNCTIONS.items()
        for entity, window in (("card", 20), (("card", "shop"), 6))
    ),
    Definition("window_distinct", "card", "shop", 3),
    Definition("previous", "card", "shop", 20, n=2),
    Definition("recent_quartile", "shop", "amount", 20, n=3),
    Definition("recent_outliers", "card", "amount", 3, baseline=20),
    Definition("seconds_since_outlier", "card", "amount", 3, baseline=20),
]
quick = settings(max_examples=40, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32).map(random.Random)


def new_store(definitions=DEFINITIONS):
    return WindowStore(definitions, label_delay=DELAY, outcome_wait=WAIT, lateness=LATENESS)


def feed(rng, rows, seconds):
    """Whole seconds, so that there are many ties and many events on the edge of a window."""
    cards = rng.choice([[1], [0, 1, 1, 2], range(12)])
    payments = sorted(
        Payment(float(rng.randint(0, seconds)), id, *map(rng.choice, (cards, SHOPS, AMOUNTS)))
        for id in rng.sample(range(1, 1 << 62), rows)
    )
    outcomes = [
        Outcome(payment.id, payment.time + rng.randint(-1, WAIT), rng.random() < 0.6)
        for payment in rng.choices(payments, k=rng.choice([0, rows // 4, 2 * rows]))
    ]
    return payments, outcomes


def batches(rng, rows):
    largest = rng.choice([3, 20, 200])
    while rows:
        size = rng.randint(1, largest)
        yield rows[:size]
        rows = rows[size:]


def check(found, own, payments, outcomes):
    outcomes = [o for o in outcomes if o.known_at > own.time - 20 - WAIT - 2]
    payments = [p for p in payments if p.time >= own.time - 20 - WAIT]
    wanted = [expected(d, own, payments, outcomes, DELAY, WAIT) for d in DEFINITIONS]
    wrong = ~np.isclose(found, wanted, rtol=1e-14, atol=0, equal_nan=True)
    assert not [(DEFINITIONS[i], found[i], wanted[i]) for i in wrong.nonzero()[0]]


@quick
@given(seeds, st.integers(1, 120), st.integers(0, 50), st.booleans())
def test_every_function_answers_for_whatever_has_been_added_in_any_order(rng, rows, seconds, full):
    payments, outcomes = feed(rng, rows, seconds)
    arrivals = payments + rng.choices(payments, k=rows // 5) + outcomes
    rng.shuffle(arrivals)
    windows, seen, heard = new_store(), {}, []
    for batch in batches(rng, arrivals):
        news = [each for each in batch if isinstance(each, Outcome)]
        if full:  # The reference knows nothing of outcomes whose transaction has not come.
            described = {outcome.id for outcome in news}
            batch += [payment for payment in payments if payment.id in described]
        batch = [each for each in batch if isinstance(each, Payment)]
        heard += news
        windows.add_outcomes(as_outcomes(news, payments if full else None))
        added = windows.add(as_events(batch))
        for payment, is_repeat in zip(batch, added.repeats, strict=True):
            assert is_repeat == (payment.id in seen)
            seen[payment.id] = payment
        found = windows.read(added.rows)
        if batch and rng.random() < len(batch) / 30:
            check(found[-1], batch[-1], seen.values(), heard)
    found = windows.read(windows.add(as_events(payments)).rows)
    assert len(windows) == rows
    for row in rng.choices(range(rows), k=3):
        check(found[row], payments[row], payments, outcomes)


@settings(quick, max_examples=20)
@given(seeds, st.booleans())
def test_batches_late_events_expiry_and_restores_change_no_bit(rng, full):
    payments, outcomes = feed(rng, 400, 300)
    payments = [p._replace(amount=p.amount * rng.random()) for p in payments]
    news = as_outcomes(outcomes, payments if full else None)
    whole = new_store()
    whole.add_outcomes(news)
    wanted = whole.read(whole.add(as_events(payments)).rows)

    arrivals = sorted(
        range(400), key=lambda row: payments[row].time + rng.randint(0, LATENESS // 2)
    )
    windows, blocks, unread, has_expired = new_store(), [], set(arrivals), False
    windows.add_outcomes(news)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "CLOCK_EVENTS", 8)
        windows._next_check = 0
        for batch in batches(rng, arrivals):
            blocks.append(changelog.encode(as_events([payments[row] for row in batch])))
            windows.add(changelog.decode(blocks[-1]))
            arrivals = arrivals[len(batch) :]
            watermark = min((payments[row].time for row in arrivals), default=math.inf)
            ready = [row for row in unread if payments[row].time < watermark]
            unread -= set(ready)
            rows = windows.add(as_events([payments[row] for row in ready])).rows
            np.testing.assert_array_equal(windows.read(rows), wanted[ready])
            windows.expire()
            has_expired |= windows.expired_until > 0
            blocks = [b for b in blocks if changelog.decode(b).times.max() > windows.expired_until]
            if rng.random() < 0.1:
                windows = new_store()
                windows.add_outcomes(news)
                for events in Events.concat(map(changelog.decode, rng.sample(blocks, len(blocks)))):
                    windows.add(events)
    assert has_expired


@settings(quick, max_examples=15)
@given(seeds)
def test_sums_and_maxima_of_a_busy_entity_are_right_after_late_events(rng):
    payments = [
        Payment(rng.uniform(0, 100), id, amount=rng.randint(-999, 999) / 100)
        for id in range(1, 1500)
    ]
    payments.sort(key=lambda payment: payment.time + 30 * (rng.random() < 0.05))
    definitions = [
        Definition(f, "card", "amount", w) for f in ("window_sum", "window_max") for w in (7, 80)
    ]
    windows, seen = new_store(definitions), []
    for batch in batches(rng, payments):
        seen += batch
        found = windows.read(windows.add(as_events(batch)).rows)
        if rng.random() < len(batch) / 100:
            wanted = [round(expected(d, batch[0], seen), 2) for d in definitions]
            assert found[0].tolist() == wanted
