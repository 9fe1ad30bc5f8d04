"""Each model is measured on the transactions that it scored."""

import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.messages.statistics import LATENCY_EDGES, ScoredRun, hash_of_id
from fraudstream.monitoring.drift import DriftSample, Histogram
from fraudstream_dashboard.state.coverage import Ranges
from fraudstream_dashboard.state.store import DashboardStore
from tests.dashboard.browser import alert, outcome, report
from tests.dashboard.test_state import batch, overview

NOW = int(time.time() * 1000)


@pytest.fixture
def store():
    return DashboardStore("transactions")


def score(store, rows, alerts, group="scorers", version="v1", run=None, **more):
    """Row `n` has the id, the time and the offset `n`."""
    run = run or ScoredRun("r", (rows[0], rows[-1]))
    shadow, offsets = group != "scorers", {0: (rows[0], rows[-1] + 1)}
    fields = {"group": group, "shadow": shadow, "version": version, "offsets": offsets} | more
    assert store.add_statistics(batch(report(runs=[run], **fields))) == 0
    sent = [alert(str(n), run=run.run or None, version=version, offset=n, time=n) for n in alerts]
    headers = [("group", group.encode())]
    store.add_alerts("challenger" if shadow else "live", batch(*sent, stamp=NOW, headers=headers))


def frauds(store, *rows):
    store.add_outcomes(batch(*[outcome(str(n), 1, time=n) for n in rows]))


def chargebacks(store, *rows, stamp=NOW):
    sent = [json.dumps({"id": str(n), "label": 1}).encode() for n in rows]
    store.add_outcomes(batch(*sent, stamp=stamp))


def caught_and_missed(figures):
    return figures["frauds_caught"], figures["frauds_missed"]


def live(store):
    return overview(store)["quality"]["live"]


@given(
    st.integers(0, 19), st.integers(1, 20), st.sets(st.integers(0, 19)), st.sets(st.integers(0, 19))
)
def test_the_same_model_has_equal_figures_wherever_it_starts(start, count, alerts, bad):
    store, rows = DashboardStore("transactions"), range(20)[start : start + count]
    score(store, range(20), alerts)
    score(store, rows, alerts & set(rows), "late")
    frauds(store, *bad)
    (other,) = overview(store)["quality"]["others"]
    expected = len(bad & alerts & set(rows)), len(bad & set(rows) - alerts)
    assert caught_and_missed(other["shared"]["live"]) == expected
    assert caught_and_missed(other["shared"]["other"]) == expected
    assert other["shared"]["agreement"] == {"both": len(alerts & set(rows)), "live": 0, "other": 0}
    assert caught_and_missed(live(store)) == (len(bad & alerts), len(bad - alerts))


def test_each_challenger_and_each_of_its_models_has_its_own_figures(store):
    frauds(store, 1, 2, 11, 12, 21)
    score(store, range(10), [1], "a")
    score(store, range(10), [1, 2], "b")

    def figures():
        return [caught_and_missed(each["own"]) for each in overview(store)["quality"]["others"]]

    assert figures() == [(1, 1), (2, 0)]
    score(store, range(10, 20), [], "b", "v2")
    assert figures() == [(1, 1), (0, 2)]
    score(store, range(20, 30), [21], "b")
    assert figures() == [(1, 1), (3, 0)]


def test_history_is_left_out_whether_or_not_its_outcomes_have_a_time(store):
    store.add_outcomes(batch(outcome("1", 1, run="", time=1), stamp=NOW))
    chargebacks(store, 2, stamp=NOW - 9000)
    assert live(store)["recall"] is None
    score(store, range(10, 20), [11], run=ScoredRun("", (10, 19)), first_sent_at=NOW / 1000 - 5)
    chargebacks(store, 11, 12)
    assert (caught_and_missed(live(store)), live(store)["frauds_not_scored"]) == ((1, 1), 2)


@pytest.mark.parametrize("in_alert", [None, ""])
@pytest.mark.parametrize("in_outcome", [None, ""])
def test_an_empty_run_is_no_run(store, in_alert, in_outcome):
    store.add_alerts("live", batch(alert("1", run=in_alert)))
    store.add_outcomes(batch(outcome("1", 1, run=in_outcome)))
    assert caught_and_missed(live(store)) == (1, 0)


@pytest.mark.parametrize(
    "learnt", [{"left_out_until": 2}, {"learnt_ids": [hash_of_id("1"), hash_of_id("2")]}]
)
def test_training_rows_are_left_out(store, learnt):
    score(store, range(10), [1, 3], run=ScoredRun("r", (0, 9), **learnt))
    frauds(store, 1, 2, 3, 4)
    assert (caught_and_missed(live(store)), live(store)["frauds_left_out"]) == ((1, 1), 2)


def test_an_alert_without_an_outcome_is_false_after_the_label_delay(store):
    score(store, range(20), [1, 2, 18], run=ScoredRun("", (0, 1000)), label_delay=990)
    assert live(store)["precision"] is None
    chargebacks(store, 1)
    assert (live(store)["precision"], live(store)["undecided_alerts"]) == (0.5, 1)


def test_misses_count_from_the_first_alert_when_older_statistics_were_not_read(store):
    score(store, range(10, 20), [1, 8])
    frauds(store, 1, 5, 8, 9)
    assert caught_and_missed(live(store)) == (2, 2)


def test_only_scorers_that_were_not_stopped_or_replaced_are_shown(store):
    def shown(*reports):
        store.add_statistics(batch(*reports))
        groups = overview(store)["groups"]
        return {group["name"]: [each["name"] for each in group["scorers"]] for group in groups}

    old, rival = report(ago=90, stopped=True), report(ago=90, group="b", shadow=True, stopped=True)
    assert shown(old, rival) == {"scorers": []}
    assert shown(report(scorer="new", host="web1", process=7)) == {"scorers": ["web1, process 7"]}
    assert shown(report(group="gone", ago=50, stopped=True)).keys() == {"scorers"}


def test_no_percentile_exceeds_the_highest_latency(store):
    latencies = [0] * (len(LATENCY_EDGES) - 1) + [100, 0]
    store.add_statistics(batch(report(ago=5, latencies=latencies, max_latency=310)))
    (group,) = overview(store)["groups"]
    assert 300 < group["p99"] == group["series"]["p99"][0] <= 310


def test_the_weekday_is_no_drift(store):
    inputs = {"at (weekday)": Histogram([600, 0], [0.5, 0.5]), "V1": Histogram([600], [1])}
    store.add_statistics(batch(report(sighting=DriftSample(600, inputs, inputs["V1"]))))
    assert overview(store)["groups"][0]["drift"]["worst"] == [("V1", 0)]


def test_a_search_lists_that_id_first(store):
    store.add_alerts("live", batch(*map(alert, ["542", "5420", "1542"])))
    assert [each["id"] for each in store.alerts("live", "542")["alerts"]] == ["542", "1542", "5420"]


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 5))))
def test_ranges_hold_what_was_added_and_nothing_else(added):
    ranges = Ranges()
    for low, length in added:
        ranges.add(low, low + length)
    expected = [any(low <= n <= low + length for low, length in added) for n in range(40)]
    assert ranges.contains(np.arange(40)).tolist() == expected


def test_an_outcome_is_read_as_a_scorer_reads_it(store):
    store.add_alerts("live", batch(alert("7001", run=None)))
    assert store.add_outcomes(batch(b'{"id": 7001.0, "label": "true"}')) == 0
    assert caught_and_missed(live(store)) == (1, 0)
