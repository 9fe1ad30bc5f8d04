"""The changelog's blocks and the restore, with a dict in the place of the compacted topic."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.errors import FraudstreamError
from fraudstream.features.plan import WindowPlan
from fraudstream.features.store import LIVE_RUN, AddedRows, FeatureStore
from fraudstream.features.windows import changelog
from fraudstream.features.windows.definitions import Definition
from fraudstream.features.windows.events import Events
from fraudstream_consumer.state.blocks import SMALL_BLOCKS, OwnBlocks
from fraudstream_consumer.state.held import Envelopes
from fraudstream_consumer.state.history_file import TRANSACTIONS
from fraudstream_consumer.state.repeats import RepeatChoice
from fraudstream_consumer.state.restoring import restore
from fraudstream_consumer.state.runs import REPLAYS, Runs
from fraudstream_consumer.state.state_topic import (
    FILE_KEY,
    START_KEY,
    Checkpoint,
    LoadedFile,
    checkpoint_key,
)

PLAN = WindowPlan((Definition("window_count", "card", window=60),))


def events(numbers):
    numbers = np.asarray(numbers, np.uint64)
    return Events(numbers.astype(float), numbers + 1, {"card": numbers % 3 + 1})


def apply(stored, changes):
    for partition, key, value in changes:
        records = stored[partition % len(stored)]
        if value is None:
            records.pop(key, None)
        else:
            records[key] = value


def restored(stored, owned=(), size_limit=10**6):
    store, blocks = FeatureStore(PLAN), OwnBlocks(size_limit)
    return store, blocks, restore([dict(each) for each in stored], owned, store, blocks)


def stored_times(stored):
    blocks = (changelog.decode(value) for records in stored for value in records.values())
    return sorted(time for block in blocks for time in block.times)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.randoms(), st.sampled_from([2000, 10**6]), st.sampled_from([2, 30, 900]))
def test_the_topic_holds_each_event_once_through_joins_and_restarts(random, size_limit, largest):
    stored, count, blocks = [{}, {}], 0, OwnBlocks(size_limit)
    for _ in range(3 * SMALL_BLOCKS):
        numbers = np.arange(count, count := count + random.randint(1, largest))
        blocks.add(LIVE_RUN, events(numbers), numbers % 3, numbers)
        changes = blocks.changes()
        assert all(len(change.value or b"") < size_limit for change in changes)
        apply(stored, changes)
        if random.random() < 0.05:
            store, blocks, _ = restored(stored, range(3), size_limit)
            assert len(store.run(LIVE_RUN)) == count
    assert stored_times(stored) == list(range(count))
    if largest == 2:
        assert sum(map(len, stored)) < 3 * SMALL_BLOCKS


def test_a_block_is_deleted_only_when_the_slowest_scorer_has_passed_it():
    stored, blocks = [{}], OwnBlocks(10**6)
    for numbers in (np.arange(10), np.arange(10, 20)):
        blocks.add(LIVE_RUN, events(numbers), np.zeros(10, int), numbers)
        apply(stored, blocks.changes())
    blocks.retire(lambda block: block.latest <= 12, {1: 500}, {LIVE_RUN: 12})
    assert blocks.tombstones({1: 499}) == []
    assert blocks.deleted_until == {}  # So a checkpoint claims no expiry before its time.
    apply(stored, blocks.tombstones({1: 500}))
    assert stored_times(stored) == list(range(10, 20))
    assert blocks.deleted_until == {LIVE_RUN: 12}


def test_a_history_file_counts_only_if_it_was_stored_to_its_end():
    stored = [{changelog.key(LIVE_RUN, TRANSACTIONS, 0): changelog.encode(events(range(5)))}]
    assert restored(stored)[0].runs == {}
    stored[0][FILE_KEY] = msgspec.json.encode(LoadedFile(rows=5, until=4))
    assert len(restored(stored)[0].run(LIVE_RUN)) == 5


def test_checkpoints_of_added_partitions_are_found_and_an_emptied_topic_is_refused():
    checkpoint = Checkpoint(position=7, expired={LIVE_RUN: 1.5}, adopted=9)
    records = {
        checkpoint_key(3, 2): msgspec.json.encode(checkpoint),
        changelog.key(9, 3, 0): changelog.encode(events([2, 3])),
    }
    store, _, found = restored([{}, records | {START_KEY: b'{"0": 4, "1": 5}'}])
    assert (found.checkpoints, found.start) == ({3: checkpoint}, {0: 4, 1: 5})
    assert list(store.runs) == [LIVE_RUN]
    assert store.run(LIVE_RUN).expired_until == 1.5
    with pytest.raises(FraudstreamError, match="lacks its first records"):
        restored([{}, records])
    with pytest.raises(FraudstreamError, match="another format"):
        restored([{START_KEY: b"{}", checkpoint_key(0, 1): b'{"format_version": 3}'}])


def test_any_number_of_replays_evicts_only_replays():
    store = FeatureStore(PLAN)
    runs = Runs(store)
    for run in range(3 * REPLAYS):
        runs.advance(np.array([run], np.uint64), np.zeros(1))
        store.restore(run, events([0]))
        runs.evict()
    assert list(store.runs) == [LIVE_RUN, *range(2 * REPLAYS, 3 * REPLAYS)]


def alerts_of(partition, steps):
    """How often a scorer lets one transaction alert. A copy is a timestamp and a partition."""
    choice, count = RepeatChoice(), 0
    for number, copies in enumerate(steps):
        timestamps, partitions = np.array(copies).T
        zeros = np.zeros(len(copies), np.int64)
        repeats = (np.arange(len(copies)) > 0) | (number > 0)
        added = AddedRows(events(zeros), zeros.astype(np.uint64), zeros, repeats)
        envelopes, is_own = (
            Envelopes(partitions, zeros, timestamps, *[zeros] * 5),
            partitions == partition,
        )
        count += (is_own & ~choice.repeats(added, envelopes, is_own, 0)).sum()
    return count


@settings(deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2)), min_size=1), st.randoms())
def test_a_repeated_transaction_alerts_in_whatever_order_each_scorer_sees_it(copies, random):
    def shuffled():
        return random.sample(copies, len(copies))

    one_by_one = [alerts_of(own, [[copy] for copy in shuffled()]) for own in range(3)]
    assert max(one_by_one) == 1
    assert sum(alerts_of(own, [shuffled()]) for own in range(3)) == 1
    assert sum(alerts_of(own, [[copy] for copy in sorted(copies)]) for own in range(3)) == 1
