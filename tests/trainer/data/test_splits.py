import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_trainer.data.splits import split_dataset
from tests.trainer import made_up


def blocks(split):
    return split.training, split.validation, split.test


@settings(max_examples=30)
@given(st.integers(0, 999), st.floats(0.1, 0.5), st.booleans())
def test_every_row_lands_in_one_block_with_all_its_copies(seed, fraction, timed):
    originals = made_up.dataset(1000, seed, fraud_rate=0.2, timed=timed)
    dataset = originals.take(np.random.default_rng(seed).integers(0, 1000, 3000))
    parts = blocks(split_dataset(dataset, fraction, seed))
    distinct = [{row.tobytes() for row in part.inputs} for part in parts]
    assert sum(map(len, parts)) == 3000
    assert sum(map(len, distinct)) == len(set().union(*distinct))
    assert len(parts[2]) / 3000 == pytest.approx(fraction, abs=0.06)


@settings(max_examples=30)
@given(st.integers(0, 999))
def test_blocks_follow_each_other_in_time_whatever_the_order_of_the_file(seed):
    times = np.random.default_rng(seed).integers(0, 40, 4000).astype(float)
    training, validation, test = blocks(
        split_dataset(made_up.changed(made_up.dataset(), times=times), 0.2, 0)
    )
    assert training.times.max() < validation.times.min()
    assert validation.times.max() < test.times.min()


def test_rows_without_times_are_split_with_the_same_share_of_frauds_in_each_block():
    dataset = made_up.dataset(timed=False)
    dataset = dataset.take(np.argsort(dataset.labels))
    split = split_dataset(dataset, 0.2, seed=1)
    assert split.method == "stratified"
    for block in blocks(split):
        assert block.labels.mean() == pytest.approx(dataset.labels.mean(), abs=0.003)
    assert np.array_equal(split.test.inputs, split_dataset(dataset, 0.2, seed=1).test.inputs)
    assert not np.array_equal(split.test.inputs, split_dataset(dataset, 0.2, seed=2).test.inputs)


@pytest.mark.parametrize("timed", [True, False])
def test_fraction_zero_holds_out_nothing(timed):
    split = split_dataset(made_up.dataset(timed=timed), 0, 0)
    assert split.test is None
    assert len(split.training) + len(split.validation) == 4000


def test_a_block_of_one_class_is_refused_with_the_counts_and_the_way_out():
    dataset = made_up.changed(made_up.dataset(1000), labels=np.arange(1000) >= 700)
    with pytest.raises(FraudstreamError, match="training 0 frauds and 600 genuine") as refusal:
        split_dataset(dataset, 0.2, 0)
    assert "--split stratified" in str(refusal.value)


def test_too_few_frauds_to_validate_on_are_refused():
    labels = np.isin(np.arange(1000), [*range(20), 700, 701, 900])
    with pytest.raises(FraudstreamError, match=r"validation 2 frauds.*validation needs at least 5"):
        split_dataset(made_up.changed(made_up.dataset(1000), labels=labels), 0.2, 0)


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("rows", [0, 1, 3])
def test_next_to_no_rows_are_refused(rows, timed):
    with pytest.raises(FraudstreamError, match="use more labelled rows"):
        split_dataset(made_up.dataset(rows, timed=timed), 0.2, 0)


def test_rows_without_times_cannot_be_split_by_time():
    with pytest.raises(UsageError, match="name it with --time"):
        split_dataset(made_up.dataset(timed=False), 0.2, 0, "time")


def test_a_fraction_that_is_no_number_is_a_wrong_call():
    with pytest.raises(UsageError, match="--test-fraction"):
        split_dataset(made_up.dataset(), float("nan"), 0)
