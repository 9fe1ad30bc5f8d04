import numpy as np
import pytest

from fraudstream.batch.batch import Batch, objects
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.features.derived import parse_feature
from fraudstream.features.plan import WindowPlan
from fraudstream.features.store import LIVE_RUN, FeatureStore
from fraudstream.features.windows.events import Events
from fraudstream.features.windows.hashing import hashed

ROLES = Roles(time="at", entities=("card",))
COUNT = "window_count(card, '1h')"


def plan(*texts):
    expressions = [parse_feature(text, {"card": "id", "at": "time"}, Clock()) for text in texts]
    return WindowPlan.of(expressions, label_delay=100)


def batch(times, card="c1", runs=None):
    fields = {"at": np.array(times, float), "card": objects([card] * len(times))}
    ids, runs = objects([f"p{time}" for time in times]), objects(runs or [""] * len(times))
    return Batch(np.arange(len(times)), ROLES, fields, ids, runs)


def values(store, rows):
    return store.read(store.add(rows)).values.tolist()


def test_runs_have_separate_histories():
    rows = batch([1, 1, 2, 3], runs=["", "test", "", "test"])
    assert values(FeatureStore(plan(COUNT)), rows) == [[1, 1, 2, 2]]


def test_a_new_store_goes_on_from_the_events_that_were_handed_out():
    added, restored = FeatureStore(plan(COUNT)).add(batch([1, 2])), FeatureStore(plan(COUNT))
    for run, events in added.events_by_run():
        restored.restore(run, events)
    found = restored.read(restored.add(batch([2, 3])))
    assert (found.values.tolist(), found.repeats.tolist()) == ([[2, 3]], [True, False])


def test_a_new_window_is_filled_from_the_events_that_are_kept():
    store = FeatureStore(plan(COUNT))
    store.add(batch([0, 50, 100]))
    store.define(store.plan.with_rules(plan("window_count(card, '1m')")))
    assert values(store, batch([105])) == [[4], [3]]
    assert store.complete_from() == 3600
    assert store.complete_from(plan=plan("window_count(card, '1m')")) == 60


def test_a_chargeback_needs_only_an_id_and_the_rest_become_genuine():
    store = FeatureStore(plan("fraud_rate(card, '1h')"))
    store.add(batch([1, 2, 3, 4]))
    chargeback = Batch(np.arange(1), ROLES, {}, objects(["p2"]), objects([""]), np.ones(1, "i1"))
    store.add_outcomes(chargeback, np.array([50.0]))
    assert values(store, batch([60, 110])) == [[1, 0.25]]


@pytest.mark.parametrize("sent", ["4111 1111 1111 1111", "3782-822463-10005", "4111111111111111"])
def test_a_migrated_card_keeps_its_history_however_it_was_spelled(sent):
    store, card = FeatureStore(plan(COUNT)), "".join(filter(str.isdigit, sent))
    keys = {"id:card": hashed([sent, "other", sent])}
    store.restore(LIVE_RUN, Events(np.array([1.0, 2, 3]), np.zeros(3, np.uint64), keys))
    assert values(store, batch([10], card)) == [[3]]
    assert values(store, batch([11], card)) == [[4]]
