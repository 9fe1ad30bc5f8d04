"""No number of replays evicts what the live feed has left."""

from fraudstream.features.history.outcomes import WAITING_RUNS
from fraudstream.features.history.store import RUNS, FeatureStore
from tests.core.features.test_history import SPEC, Row, learn, named, restored, score


def test_replays_do_not_evict_the_live_cards_from_memory_or_from_the_state_topic():
    ledger = FeatureStore(SPEC)
    score(ledger, [Row("1", 0.0, run=None)])
    log = ledger.changes()
    for number in range(3 * RUNS):
        score(ledger, [Row("1", 0.0, run=f"replay-{number}")])
        log += ledger.changes()
    for each in (ledger, restored(log, [], compacted=True)):
        found = score(each, [Row("2", 1.0, run=None), Row("2", 1.0, run="replay-0")])
        assert named(found, "card count 10s") == [2, 1]


def test_replays_do_not_evict_live_outcomes_that_wait_for_a_transaction():
    ledger = FeatureStore(SPEC)
    for run in (None, *(f"replay-{number}" for number in range(WAITING_RUNS + 1))):
        learn(ledger, [Row("1", 0.0, run=run, label=True, known_at=1.0)])
        ledger.forget_outcomes([0])
    assert named(score(ledger, [Row("2", 2.0, run=None)]), "shop fraud rate 10s") == [1]
