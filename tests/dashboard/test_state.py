"""What the dashboard makes of messages, without Kafka."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.batch.faults import Fault
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.dead_letter import dead_letter
from fraudstream.messages.record import Record
from fraudstream.monitoring.drift import DriftSample, Histogram
from fraudstream_dashboard.state import alerts as alert_list
from fraudstream_dashboard.state.latest import Entries, Entry, LatestByKey
from fraudstream_dashboard.state.store import DashboardStore
from tests.dashboard.browser import alert, outcome, report


def batch(*values, stamp=1, headers=()):
    records = [Record("t", 0, i, stamp + i, None, each, headers) for i, each in enumerate(values)]
    return MessageBatch(values, records.__getitem__, {}, 0)


def overview(store):
    return store.overview(300, 2)


@pytest.fixture
def store():
    return DashboardStore("transactions")


@given(st.lists(st.integers(0, 12), max_size=40), st.integers(1, 8), st.randoms())
def test_the_latest_entries_of_the_newest_keys_are_kept_in_any_order(names, capacity, random):
    rows = [Entry(name, stamp, stamp % 2, float(stamp)) for stamp, name in enumerate(names)]
    newest = sorted({name: stamp for name, stamp, *_ in rows}.values())[-capacity:]
    rows += random.sample(rows, len(rows) // 2)
    random.shuffle(rows)
    table = LatestByKey(capacity)
    while rows:
        size = random.randint(1, 6)
        table.add(Entries.of(rows[:size]))
        rows = rows[size:]
        if random.random() < 0.5:
            table.entries()
    held = table.entries()
    assert sorted(held.timestamps) == sorted(held.amounts) == newest
    assert [held.code_of(names[stamp]) for stamp in newest] == [stamp % 2 for stamp in newest]


@given(st.permutations(range(4)))
def test_quality_counts_known_outcomes_once_whatever_arrives_first(order):
    store = DashboardStore("transactions")
    store.add_statistics(batch(report(), report(group="rival", shadow=True)))
    alerts = batch(*map(alert, ["1", "1", "2", "3", "cleared"]), alert("4", run="another"))
    first = [outcome(1, 1, amount=None), outcome("2", 0), outcome("4", 1, amount=5)]
    first += [outcome("cleared", 1), outcome("5", 0), outcome("5", 0)]
    steps = [
        lambda: store.add_alerts("live", alerts),
        lambda: store.add_alerts("challenger", batch(alert("1"), alert("4"))),
        lambda: store.add_outcomes(batch(*first)),
        lambda: store.add_outcomes(batch(outcome("cleared", False), outcome("2", 0), stamp=99)),
    ]
    for step in order:
        assert steps[step]() == 0
        view = overview(store)
    assert view["quality"]["live"] == {
        "transactions": 5,
        "frauds_caught": 1,
        "frauds_missed": 1,
        "false_alerts": 2,
        "amount_caught": 10,
        "amount_missed": 5,
        "precision": 1 / 3,
        "recall": 0.5,
        "undecided_alerts": 2,
        "presumed_genuine": 0,
        "frauds_not_scored": 0,
        "frauds_left_out": 0,
        "missed_without_amount": 0,
        "missed_without_time": 0,
    }
    (rival,) = view["quality"]["others"]
    assert rival["own"]["recall"] == 1
    assert rival["shared"]["agreement"] == {"both": 1, "live": 4, "other": 1}


def test_of_two_outcomes_in_one_millisecond_the_later_stands(store):
    store.add_statistics(batch(report()))
    for label in (0, 1, 0, 1):
        store.add_outcomes(batch(outcome("1", label)))
    assert overview(store)["quality"]["live"]["frauds_missed"] == 1


def test_groups_stay_apart_and_other_topics_stay_out(store):
    store.add_statistics(
        batch(
            report(ago=4, lag={0: 3}),
            report(ago=4, scorer="two", lag={1: 4}),
            report(ago=600, scorer="dead", lag={2: 0}),
            report(ago=7200, scorer="replaced", lag={1: 0}),
            report(ago=60, group="others", transactions=7),
            report(topic="elsewhere"),
        )
    )
    store.add_alerts("live", batch(alert("1", topic="elsewhere")))
    ours, others = overview(store)["groups"]
    assert (ours["transactions"], ours["rate"], ours["silent"]) == (300, 20, False)
    assert (others["transactions"], others["rate"], others["silent"]) == (7, 0, True)
    assert [each["name"] for each in ours["scorers"] if each["silent"]] == ["dead"]
    assert (sum(ours["series"]["rate"]) * 2, ours["series"]["lag"][0]) == (200, 7)
    assert store.alerts("live", "")["searched"] == 0


def test_drift_is_that_of_the_model_in_use(store):
    def sighting(name, counts):
        return DriftSample(400, {name: Histogram(counts, [0.5, 0.5])}, Histogram([400], [1]))

    def drift_after(**fields):
        assert store.add_statistics(batch(report(**fields))) == 0
        return overview(store)["groups"][0]["drift"]

    moved, still = sighting("V1", [360, 40]), sighting("V1", [200, 200])
    assert drift_after(sighting=moved) is None
    assert drift_after(sighting=moved)["worst"] == [("V1", 0.8789)]
    assert drift_after(sighting=still, version="v2") is None
    assert drift_after(sighting=still, version="v2")["moved"] == 0
    assert drift_after(sighting=sighting("other", [1, 1]), version="v2") is None


def test_a_message_that_two_groups_refused_counts_once_and_shows_no_card(store):
    fault = Fault("not-a-number", "V1 is '4111111111111234'")
    for topic, offset in [("transactions", 0), ("transactions", 0), ("transactions", 1), ("x", 2)]:
        letter = dead_letter("dead", Record(topic, 0, offset, 0, None, b"?"), fault, 10_000)
        store.add_dead_letters("live", batch(letter.value, headers=letter.headers))
    assert overview(store)["dead_letters"]["live"] == [
        {"cause": "not-a-number", "count": 2, "reason": "V1 is '****1234'"}
    ]


def test_text_booleans_and_gaps_are_worded_and_searched(store):
    values = {"type": "TRANSFER", "abroad": False, "age": None, "V1": -2.3122265423263}
    reasons = [{"input": name, "value": each, "contribution": 1} for name, each in values.items()]
    store.add_alerts("live", batch(alert("1"), alert("2", reasons=reasons, transaction=values)))
    (found,) = store.alerts("live", "type=transfer")["alerts"]
    assert found["inputs"] == ["type=TRANSFER", "abroad=false", "age=missing"]
    shown = dict(store.alert("live", found["key"])["transaction"])
    assert shown == {"type": "TRANSFER", "abroad": "false", "age": None, "V1": "-2.31223"}


def test_a_card_number_finds_its_alerts_and_is_never_shown(store):
    card = "4111111111111234"
    values = {"text": card, "number": int(card)}
    reasons = [{"input": name, "value": each, "contribution": 1} for name, each in values.items()]
    careless = alert("1", entities={"card": card}, reasons=reasons, transaction=values)
    store.add_alerts("live", batch(careless, alert("2")))
    store.add_outcomes(batch(outcome("1", 1, entities={"card": card})))
    inputs = {f"card={card}": Histogram([600], [1])}
    store.add_statistics(batch(report(sighting=DriftSample(600, inputs, Histogram([600], [1])))))
    (found,) = store.alerts("live", card)["alerts"]
    everything = str([found, store.alert("live", found["key"]), overview(store)])
    assert (found["id"], found["label"]) == ("1", 1)
    assert "card=****1234" in everything and card[:12] not in everything


def test_junk_is_counted_and_changes_nothing(store):
    junk = [None, b"", b"\xff", b"[]", b"{}", b'{"x":' + b"[" * 100_000, b'{"id": "\xff"}']
    junk += [b'{"label": %s, "id": 1}' % (b"9" * 5000), outcome("1", 2), alert(7)]
    junk += [report(scores=[1]), report(transactions=-1), report(transactions=10**400)]
    junk += [report(at=-1e300), report(sighting=DriftSample(900, {}, Histogram([], [])))]
    before = overview(store)
    for take in (store.add_statistics, store.add_outcomes):
        assert take(batch(*junk)) == len(junk)
    for take in (store.add_alerts, store.add_dead_letters):
        assert take("live", batch(*junk)) == len(junk)
    assert overview(store) | {"now": 0} == before | {"now": 0}


def test_the_list_keeps_the_newest_alerts_within_its_bounds(store, monkeypatch):
    def listed():
        return [each["id"] for each in store.alerts("live", "")["alerts"]]

    monkeypatch.setattr(alert_list, "MAX_ALERTS", 3)
    store.add_alerts("live", batch(*map(alert, "cde"), stamp=10))
    store.add_alerts("live", batch(*map(alert, "abe")))
    assert listed() == ["e", "d", "c"]
    monkeypatch.setattr(alert_list, "MAX_BYTES", 2 * len(alert("f")))
    store.add_alerts("live", batch(alert("f"), stamp=20))
    assert listed() == ["f", "e"]
