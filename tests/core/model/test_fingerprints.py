import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.model.fingerprints import RowSet


def rows(count, seed, width=29):
    return np.random.default_rng(seed).normal(size=(count, width))


@given(st.integers(1, 300), st.integers(1, 40), st.integers(0, 999))
def test_a_stored_set_knows_its_rows_in_any_order(count, width, seed):
    inputs = rows(count, seed, width).astype(np.float32)
    assert RowSet.decode(RowSet.of(inputs).encode()).contains(inputs[::-1]).all()


def test_rows_saved_with_fewer_digits_are_still_known():
    inputs = rows(20_000, seed=0)
    known = RowSet.of(inputs.astype(np.float32))
    assert known.contains(inputs.round(9).astype(np.float32)).all()
    assert known.contains(inputs.round(6).astype(np.float32)).mean() > 0.995


def test_other_rows_are_not_claimed_even_if_they_differ_in_one_value():
    inputs = rows(50_000, seed=0).astype(np.float32)
    known = RowSet.of(inputs)
    assert not known.contains(rows(50_000, seed=1).astype(np.float32)).any()
    inputs[:, 7] += 0.1
    assert not known.contains(inputs).any()


def test_a_row_takes_under_five_characters():
    assert len(RowSet.of(rows(10_000, seed=0).astype(np.float32)).encode()) < 44_000
