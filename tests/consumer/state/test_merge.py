import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream_consumer.state.merge import LARGEST_TIE, LOOK_AHEAD, release


def released(held, lagging=(), limit=10**6, new=(), followed=range(4)):
    """`held` has a partition and a time for each row. The rows of the `new` times are new."""
    partitions, times = np.array([p for p, _ in held]), np.array([t for _, t in held], float)
    found = release(partitions, times, np.isin(times, new), followed, lagging, limit)
    return [row for row, is_ready in zip(held, found.rows, strict=True) if is_ready], found


@settings(deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 20)).map(sorted), min_size=1, max_size=4), st.randoms())
def test_rows_come_out_in_time_order_and_ties_stay_together(partitions, rng):
    unread, held, latest = {p: times for p, times in enumerate(partitions) if times}, [], -1
    waiting_for = set(unread)
    while unread or held:
        if unread:
            partition, size = rng.choice(sorted(waiting_for or unread)), rng.randint(1, 5)
            held += [(partition, time) for time in unread[partition][:size]]
            unread[partition] = unread[partition][size:]
            unread = {p: times for p, times in unread.items() if times}
        rows, found = released(held, unread, limit=rng.randint(1, 9))
        assert all(time > latest for _, time in rows)
        latest = max((time for _, time in rows), default=latest)
        held, waiting_for = [row for row in held if row not in rows], found.waiting_for


def test_it_waits_for_a_partition_with_lag_and_not_for_one_at_its_end():
    held = [(0, 1), (0, 2)]
    rows, found = released(held, lagging=[0, 1])
    assert (rows, found.waiting_for) == ([], {1})
    assert released(held)[0] == held


def test_a_new_row_waits_unless_every_partition_has_passed_it():
    held = [(0, 1), (0, 2), (0, 5), (0, 6), (1, 3), (1, 4)]
    assert released(held, new=range(2, 7))[0] == [(0, 1)]
    assert released(held, new=range(2, 7), followed=[0, 1])[0] == [(0, 1), (0, 2)]


def test_stray_and_unreadable_times_neither_block_a_partition_nor_hurry_the_others():
    held = [(0, 1), (0, 1e15), *((1, time) for time in (2, 4, 6, 8))]
    assert released(held, lagging=[0])[0] == []
    held += [(0, time) for time in (np.nan, *np.linspace(3, 7, LOOK_AHEAD), 9)]
    counts = np.bincount([p for p, _ in released(held, lagging=[0])[0]])
    assert counts.tolist() == [LOOK_AHEAD + 2, 3]


@pytest.mark.parametrize("resent", [1, 10 * LOOK_AHEAD])
def test_old_rows_that_are_sent_again_do_not_hurry_the_row_before_them(resent):
    held = [(0, 5), (0, 9), *[(0, 1)] * resent, (1, 6), (1, 7), (1, 8)]
    assert released(held, lagging=[1])[0] == [(0, 5), (1, 6)]


def test_an_endless_tie_is_not_held_for_ever():
    assert len(released([(0, 0)] * (LARGEST_TIE + 1), lagging=[0])[0]) == LARGEST_TIE + 1
