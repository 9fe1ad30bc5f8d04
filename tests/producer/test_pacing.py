import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fraudstream_producer.pacing import AtRate, AtSpeed, when_due

chunks = st.lists(st.lists(st.floats(0, 1e9), min_size=1, max_size=5), min_size=1, max_size=5)


@given(chunks, st.floats(0.01, 1e6))
def test_a_schedule_never_falls_and_does_not_depend_on_the_chunks(times, pace):
    whole = np.concatenate(times)
    for kind in (AtRate, AtSpeed):
        schedule = kind(pace)
        due = np.concatenate([schedule.due(len(part), np.array(part)) for part in times])
        assert due.tolist() == kind(pace).due(len(whole), whole).tolist()
        assert due[0] == 0
        assert (np.diff(due) >= 0).all()


def test_a_rate_does_not_drift():
    schedule = AtRate(3)
    for _ in range(3000):
        schedule.due(1000, None)
    assert schedule.due(1, None)[0] == 1_000_000


def test_each_row_is_yielded_once_in_order_and_never_early():
    due = time.monotonic() + np.array([-1, 0, 0.01, 0.01, 0.3])
    rows = [(row, now) for now, start, end in when_due(due) for row in range(start, end)]
    assert [row for row, _ in rows] == list(range(len(due)))
    assert all(now >= due[row] for row, now in rows)


def test_a_long_wait_hands_control_back_to_the_caller():
    waiting = when_due(np.array([time.monotonic() + 3600]))
    assert [next(waiting)[1:], next(waiting)[1:]] == [(0, 0), (0, 0)]
