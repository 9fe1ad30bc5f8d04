import math
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from fraudstream.features.spec import DAY
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Events, Outcomes
from fraudstream.features.windows.hashing import hashed, hashed_ids
from fraudstream.features.windows.store import WindowStore
from tests.core.features.windows.reference import Outcome, Payment, as_events, as_outcomes

COUNT = Definition("window_count", "card", window=100)
LABELS = [Definition(name, "card", window=100) for name in ("known_outcomes", "known_frauds")]


def answers(store, *payments):
    return store.read(store.add(as_events(payments)).rows).tolist()


def one_a_second(start, stop):
    return [Payment(second, second + 1, card=1 + second % 7) for second in range(start, stop)]


def test_a_transaction_is_genuine_after_the_delay_until_its_chargeback_is_known():
    store = WindowStore(LABELS, label_delay=10)
    store.add_outcomes(as_outcomes([Outcome(1, 30, True)]))
    store.add(as_events([Payment(0, 1)]))
    assert answers(store, Payment(9, 2), Payment(10, 3), Payment(30, 4)) == [[0, 0], [1, 0], [3, 1]]


def test_with_an_endless_delay_only_outcomes_count():
    store = WindowStore(LABELS, label_delay=math.inf)
    store.add_outcomes(as_outcomes([Outcome(1, 3, True)]))
    assert answers(store, Payment(0, 1), Payment(1, 2), Payment(50, 3))[-1] == [1, 1]


def test_a_full_outcome_counts_once_before_and_after_its_transaction_comes():
    store = WindowStore(LABELS, label_delay=10)
    store.add_outcomes(as_outcomes([Outcome(1, 3, True)], [Payment(0, 1)]))
    assert answers(store, Payment(20, 2)) == [[1, 1]]
    assert answers(store, Payment(0, 1), Payment(21, 3))[-1] == [1, 1]


def test_an_outcome_with_only_an_id_is_ignored_after_the_wait():
    store = WindowStore(LABELS, label_delay=10, outcome_wait=20)
    store.add_outcomes(as_outcomes([Outcome(1, 20, True), Outcome(2, 21, True)]))
    assert answers(store, Payment(0, 1), Payment(0, 2), Payment(30, 3))[-1] == [2, 1]


def test_a_fraud_wins_a_tie_so_the_transaction_was_never_genuine():
    store = WindowStore([*LABELS, Definition("seconds_since_genuine", "card")], label_delay=10)
    store.add_outcomes(as_outcomes([Outcome(1, 10, True), Outcome(1, 10, False)]))
    np.testing.assert_equal(answers(store, Payment(0, 1), Payment(11, 2))[-1], [1, 1, math.nan])


def test_an_earlier_outcome_that_arrives_late_moves_a_fraud_out_of_the_window():
    store = WindowStore([Definition("fraud_avg", "card", "amount", 100)], label_delay=1000)
    store.add(as_events([Payment(0, n, amount=n) for n in range(1, 51)]))
    store.add_outcomes(as_outcomes([Outcome(n, 200 + n, True) for n in range(1, 51)]))
    assert answers(store, Payment(260, 98)) == [[25.5]]
    store.add_outcomes(as_outcomes([Outcome(1, 5, True)]))
    assert answers(store, Payment(261, 99)) == [[26]]
    store.add_outcomes(as_outcomes([Outcome(50, 6, True)]))
    assert answers(store, Payment(262, 100)) == [[25.5]]


def test_a_transaction_that_comes_after_its_outcome_has_the_last_word_on_its_amount():
    store = WindowStore([Definition("fraud_avg", "card", "amount", 100)])
    described = [Payment(0, n, amount=n) for n in range(1, 51)]
    store.add_outcomes(as_outcomes([Outcome(p.id, p.id, True) for p in described], described))
    assert answers(store, Payment(60, 98)) == [[25.5]]
    assert answers(store, Payment(0, 1, amount=51), Payment(61, 99))[-1] == [26.5]


def test_a_reused_id_is_no_repeat_and_an_outcome_with_a_time_finds_the_right_transaction():
    store = WindowStore(LABELS, label_delay=10)
    payments = [Payment(0, 1), Payment(0, 1, card=2), Payment(5, 1), Payment(5, 1)]
    assert store.add(as_events(payments)).repeats.tolist() == [False, False, False, True]
    store.add_outcomes(as_outcomes([Outcome(1, 12, True)], [Payment(5, 1)]))
    assert answers(store, Payment(12, 2), Payment(12, 3, card=2)) == [[2, 1], [1, 0]]


def test_expiry_frees_memory_and_an_absurd_time_expires_nothing():
    store, sizes = WindowStore([COUNT, *LABELS], label_delay=5, outcome_wait=5, lateness=0), []
    for start in range(0, 40_000, 1000):
        payments = one_a_second(start, start + 1000)
        store.add_outcomes(as_outcomes([Outcome(p.id, p.time + 1, True) for p in payments]))
        found = answers(store, *payments, Payment(1e15 + start, 1 << 60, card=1))
        assert start == 0 or {row[0] for row in found[:-1]} == {15}
        store.expire()
        sizes.append(store.nbytes)
    assert len(store) < 2000
    assert sizes[-1] < 1.5 * sizes[5]


def test_the_clock_does_not_pass_the_present():
    store = WindowStore([COUNT], lateness=0)
    store.add(as_events(one_a_second(0, 1000) + one_a_second(10**9, 10**9 + 1000)))
    store.expire(now=50)
    assert len(store) == 2000


def test_a_new_definition_is_filled_from_kept_events_and_says_when_it_is_complete():
    store = WindowStore([COUNT], lateness=0, keep=500)
    assert store.complete_from(COUNT) == math.inf
    store.add(as_events([Payment(-40 * DAY, 1 << 60), *one_a_second(0, 3000)]))
    assert store.complete_from(COUNT) == 100
    store.expire()
    kept, too_long = (Definition("window_sum", "shop", "amount", w) for w in (500, 2000))
    store.define([kept])
    assert answers(store, Payment(3000, 9999)) == [[500]]
    assert store.complete_from(kept) < 3000 < store.complete_from(too_long)

    on_device = Definition("window_count", "device", window=60)
    assert store.complete_from(on_device) == math.inf
    added = store.add(Events(np.array([3001.0]), hashed_ids(["x"]), {"device": hashed(["d"])}))
    assert store.read(added.rows, [on_device]).tolist() == [[1]]
    assert store.complete_from(on_device) == 3060


def test_distinct_counts_stop_at_their_limit_and_other_aggregates_do_not():
    functions = ("window_distinct", "window_sum")
    store = WindowStore([Definition(name, "card", "amount", DAY) for name in functions])
    payments = [Payment(n, n, amount=n) for n in range(1, 3001)]
    assert answers(store, *payments)[-1] == [1000, 3000 * 3001 / 2]


@pytest.mark.parametrize(("window", "kinds"), [(100, 10), (1500, 400), (DAY, 10**9)])
def test_distinct_counts_of_busy_cards_equal_those_of_a_set(window, kinds):
    random, rows = np.random.default_rng(0), 8000
    times, cards = np.arange(rows, dtype=float), random.choice([1, 2, 3], rows, p=[0.8, 0.19, 0.01])
    shops = random.integers(kinds, size=rows, dtype=np.uint64)
    keys = {"card": cards.astype(np.uint64), "shop": shops}
    store = WindowStore([Definition("window_distinct", "card", "shop", window)])
    added = store.add(Events(times, np.arange(1, rows + 1, dtype=np.uint64), keys))
    found = store.read(added.rows[::-1])[::-1, 0]
    for row in range(0, rows, 7):
        inside = (cards == cards[row]) & (times <= row) & (times > row - window)
        assert found[row] == len(set(shops[inside][-1000:].tolist()) - {0})


def test_a_huge_value_leaves_no_trace_once_it_is_out_of_the_window():
    store = WindowStore([Definition("window_sum", "card", "amount", 2)])
    payments = [Payment(n, n + 1, amount=a) for n, a in enumerate([1e300, 0.1, 0.2, math.inf])]
    assert answers(store, *payments) == [[1e300], [1e300], [0.3], [0.2]]


def test_ids_that_end_in_a_counter_keep_their_order_and_stay_distinct():
    for texts in (["0", "9", "10", "11"], ["p9", "p10", "p200"], ["tx-009", "tx-010"]):
        assert (np.diff(hashed_ids(texts).astype(object)) > 0).all()
    texts = ["7", "07", "p7", "q7", "p", "1" * 30, "2" + "1" * 29, None]
    assert len(set(hashed_ids(texts))) == len(texts)


def test_arrow_arrays_hash_as_lists_do():
    texts = ["a", None, "", "é7"]
    for array in (pa.array(["x", *texts])[1:], pa.chunked_array([texts[:1], texts[1:]])):
        assert hashed(array).tolist() == hashed(texts).tolist()
    assert hashed(texts)[1:3].tolist() == hashed([None, None]).tolist() == [0, 0]


@pytest.mark.parametrize(
    "arguments",
    [
        ("median", "card"),
        ("window_sum", "card"),
        ("window_count", "card", "", 0),
        ("window_count", ()),
    ],
)
def test_a_wrong_definition_is_refused(arguments):
    with pytest.raises(ValueError, match=arguments[0]):
        Definition(*arguments)


def test_times_must_be_finite():
    with pytest.raises(ValueError, match="finite time"):
        WindowStore([]).add(as_events([Payment(math.nan, 1)]))
    with pytest.raises(ValueError, match="finite known_at"):
        WindowStore([]).add_outcomes(Outcomes(hashed(["a"]), np.ones(1, "?"), np.full(1, np.nan)))


def test_numba_is_loaded_late_and_needs_no_writable_cache():
    program = """
import sys
from fraudstream.features.windows import changelog, definitions, released
assert "numba" not in sys.modules
from fraudstream.features.windows import hashing, kernels
assert kernels.hash_texts.stats.cache_path is None
assert hashing.hashed(["a"])[0]
"""
    # This locator finds no folder outside IPython, just as the others find none that is writable.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
