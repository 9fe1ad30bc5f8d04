import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.features.windows.merge import LARGEST_TIE, EventTimeMerge


@settings(deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 20)).map(sorted), min_size=1, max_size=4), st.randoms())
def test_rows_come_out_in_time_order_and_ties_stay_together(partitions, rng):
    merge, unread, held, latest = EventTimeMerge(), dict(enumerate(partitions)), {}, -1
    while lagging := [partition for partition, times in unread.items() if times]:
        partition, size = rng.choice(sorted(merge.waiting_for(lagging))), rng.randint(1, 5)
        times, unread[partition] = unread[partition][:size], unread[partition][size:]
        held[partition] = held.get(partition, []) + times
        merge.add(partition, np.array(times, float))
        released = []
        for each, count in merge.release([p for p in lagging if unread[p]]).items():
            released, held[each] = released + held[each][:count], held[each][count:]
        assert all(time > latest for time in released)
        latest = max(released, default=latest)
    assert not any(held.values())


def test_it_waits_for_a_partition_with_lag_and_not_for_one_at_its_end():
    merge = EventTimeMerge()
    merge.add(0, np.array([1.0, 2.0]))
    assert merge.release([1]) == {}
    assert merge.waiting_for([0, 1]) == {1}
    assert merge.release([]) == {0: 2}


def test_stray_and_unreadable_times_neither_block_a_partition_nor_hurry_the_others():
    merge = EventTimeMerge()
    merge.add(0, np.array([1, 1e15]))
    merge.add(1, np.array([2.0, 4, 6, 8]))
    assert merge.release([0]) == {}
    merge.add(0, np.array([3, np.nan, -1e9, 5, 7, 9]))
    assert merge.release([0]) == {0: 6, 1: 3}


def test_an_endless_tie_is_not_held_for_ever():
    merge = EventTimeMerge()
    merge.add(0, np.zeros(LARGEST_TIE + 1))
    assert merge.release([0]) == {0: LARGEST_TIE + 1}
