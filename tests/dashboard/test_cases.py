"""The logic of cases, without Kafka."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.requests import Request

from fraudstream.errors import UsageError
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.alert import Alert
from fraudstream.messages.case import Close, Note, Release, Take, Verdict, encode_event
from fraudstream.messages.record import Record
from fraudstream.messages.run import replay_headers
from fraudstream_dashboard.cases.alerts import alert_event
from fraudstream_dashboard.cases.outcomes import due_outcomes, known_at
from fraudstream_dashboard.cases.store import CaseStore
from fraudstream_dashboard.cases.views import case_view, next_case, queue_view
from fraudstream_dashboard.web.access import Access, Proxy, is_same_origin
from tests.dashboard.browser import alert

CARD = "4111111111111111"
NOW = 1.8e9


def added(id, card=None, run=None, replay=False, **more):
    if card:
        more |= {"entities": {"card": "****1234"}, "entity_tokens": {"card": card}}
    record = Record("alerts", 0, 0, 0, None, None, replay_headers(run) if replay else [])
    found = Alert.model_validate_json(alert(id, run=run, **{"alert_id": id} | more))
    return alert_event(found, record, "alerts")


def by(analyst, kind, revision, case="1", **more):
    return kind(at=0, case=case, analyst=analyst, revision=revision, **more)


def verdict(analyst, revision, label, *ids, known_at=5.0):
    return by(analyst, Verdict, revision, transactions=list(ids), label=label, known_at=known_at)


def store_of(*events):
    store = CaseStore()
    values = [each if isinstance(each, bytes) else encode_event(each) for each in events]
    store.unreadable = store.add_events(MessageBatch(values, None, {}, 0))
    return store


def listed(store, which="open", search="", page=0):
    view = queue_view(store, which, search, page, "a")
    return [(each["key"], each["alerts"]) for each in view["cases"]]


def test_one_case_for_each_card_with_blocks_first_and_then_by_expected_loss():
    store = store_of(
        added("1", "x", amount=60.0),
        added("2", "y", amount=100.0),
        added("3", "x", amount=60.0),
        added("3", "x", amount=60.0),
        added("4", amount=1.0, action="block"),
        added("5", amount=None, score=0.6),
        added("6", amount=None, score=0.7),
    )
    assert listed(store) == [("4", 1), ("1", 2), ("2", 1), ("6", 1), ("5", 1)]
    assert listed(store, search="3") == [("1", 2), ("2", 1)]
    assert listed(store, search="4000 0000 0000 1234") == [("1", 2), ("2", 1)]


def test_a_replay_has_its_own_cases_but_a_field_named_run_splits_none():
    events = added("1", "x"), added("2", "x", "night"), added("3", "x", "r", replay=True)
    assert listed(store_of(*events)) == [("1", 2), ("3", 1)]


def test_the_first_of_two_competing_actions_counts():
    store = store_of(added("1"), verdict("a", 0, 1, "1"), verdict("b", 0, 0, "1"), by("b", Take, 0))
    case = store.cases["1"]
    assert (case.analyst, case.verdicts["1"].label, len(case.actions)) == ("a", 1, 1)
    assert "a has taken this case" in case.refusal(verdict("b", 1, 0, "1"))
    assert (next_case(store, "a", set()), next_case(store, "b", set())) == ("1", None)
    for action in by("b", Note, 0, text="hello"), by("b", Take, 1), verdict("b", 2, 0, "1"):
        store.apply(action)
    assert (case.analyst, case.verdicts["1"].label, len(case.actions)) == ("b", 0, 4)


def test_a_new_alert_keeps_a_case_open_and_after_closing_it_opens_another():
    events = [added("1", "x"), verdict("a", 0, 1, "1"), added("2", "x"), by("a", Close, 1)]
    assert listed(store_of(*events), "mine") == [("1", 2)]
    events += verdict("a", 1, 1, "2"), by("a", Close, 2), added("3", "x"), verdict("b", 3, 0, "1")
    store = store_of(*events)
    assert (listed(store), listed(store, "closed")) == ([("3", 1)], [("1", 2)])
    assert store.cases["1"].verdicts["1"].label == 0


def test_an_outcome_is_due_until_the_latest_verdict_was_published_last():
    store = store_of(added("1", run="r", replay=True), verdict("a", 0, 1, "1"))
    case = store.cases["1"]
    ((outcome, from_replay),), (old,) = due_outcomes(case, 0)
    assert (outcome.id, outcome.run, outcome.label, from_replay) == ("1", "r", 1, True)
    store.apply(verdict("a", 1, 0, "1"))
    store.apply(*due_outcomes(case, 0).receipts)
    assert not store.unpublished
    store.apply(old)
    assert [each.label for each, _ in due_outcomes(case, 0).outcomes] == [0]


@pytest.mark.parametrize(
    ("id", "run", "why"),
    [
        ("transactions:0:0", None, "no-id"),
        ("****1111-9f2c41d07a6be355", None, "masked-id"),
        ("7", "****1111", "masked-id"),
        ("x" * 256, None, "long-id"),
    ],
)
def test_a_verdict_that_cannot_name_its_transaction_says_why_and_gives_no_outcome(id, run, why):
    case = store_of(added(id, run=run, alert_id="1"), verdict("a", 0, 1, id)).cases["1"]
    outcomes, receipts = due_outcomes(case, 0)
    assert (outcomes, len(receipts)) == ([], 1)
    assert case_view(case)["transactions"][0]["no_outcome"] == why


@pytest.mark.parametrize(
    ("time", "feed_time", "expected"),
    [
        (100.0, 500.0, 500),
        (100.0, None, 100),
        ("2020-01-01T00:00:00Z", 1.6e9, 1.6e9),
        ((NOW - 9000) * 1000, NOW - 60, NOW),
        (NOW - 9000, NOW + 1e7, NOW),
    ],
)
def test_a_verdict_is_known_just_after_the_present_of_the_feed(time, feed_time, expected):
    store = store_of(added("1", time=time))
    first = known_at(store.cases["1"], feed_time, NOW)
    assert expected < first < expected + 0.01
    store.apply(verdict("a", 0, 1, "1", known_at=first))
    assert known_at(store.cases["1"], None, NOW) > first


def test_the_timeline_has_each_transaction_once_and_no_card_number():
    def recent(*ids):
        return [{"id": id, "time": time, "amount": 5.0} for time, id in enumerate(ids)]

    common = {
        "card": "x",
        "amount": 5.0,
        "reasons": [{"input": "c", "value": CARD, "contribution": 1}],
    }
    events = [
        added("1", recent_transactions=recent(CARD, "p", "1"), **common),
        added("2", recent_transactions=recent(None, None, None, "2"), **common),
        verdict("a", 0, 1, "unknown"),
        verdict("a", 0, 1, "p"),
    ]
    view = case_view(store_of(*events).cases["1"])
    shown = [(each["id"], each["label"]) for each in view["transactions"]]
    assert shown == [("2", None), ("1", None), ("p", 1), (None, None)]
    assert CARD.encode() not in b"".join(map(encode_event, events))


def test_events_of_format_1_are_read_and_a_newer_format_is_noticed():
    stored = [
        b'{"type":"alert","format_version":1,"event_id":"e1","at":1,"alert_id":"1",'
        b'"origin":["alerts:id",0,7],"token":null,"title":"Transaction 1","transaction_id":"1",'
        b'"run":null,"from_replay":false,"time":1,"score":0.9,"amount":2,"action":"review",'
        b'"no_outcome":null,'
        b'"details":{"entities":{},"model":"m","reasons":[],"rules":[],"earlier":[]}}',
        b'{"type":"verdict","format_version":1,"event_id":"e2","at":2,"case":"1","analyst":"a",'
        b'"revision":0,"transactions":["1"],"label":1,"known_at":3}',
    ]
    store = store_of(*stored, b"junk")
    assert (store.unreadable, store.has_newer_events) == (1, False)
    assert (store.cases["1"].undecided, store.copied) == (0, {("alerts:id", 0): 8})
    assert store_of(b'{"format_version":2,"event_id":"e"}').has_newer_events


STEPS = st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.integers(0, 4), st.integers(0, 4))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(STEPS, max_size=40))
def test_repeated_events_change_nothing_and_every_alert_is_in_one_case(steps):
    events = []
    for analyst, kind, number, revision in steps:
        id = str(number)
        if kind < 2:
            events.append(added(id, f"card{number % 2}", amount=float(number)))
        elif kind == 2:
            events.append(msgspec.structs.replace(verdict(analyst, revision, 1, id), case=id))
        else:
            events.append(by(analyst, (Take, Release, Close)[kind - 3], revision, id))
    once, twice = store_of(*events), store_of(*events, *events)
    assert [(c.id, c.alerts, c.actions) for c in once.cases.values()] == [
        (c.id, c.alerts, c.actions) for c in twice.cases.values()
    ]
    assert once.queue == sorted(case.rank for case in once.cases.values() if not case.closed)
    assert sorted(id for case in once.cases.values() for id in case.alerts) == sorted(
        once.alert_ids
    )


def request(*headers, peer="127.0.0.1"):
    pairs = [tuple(each.encode().split(b": ")) for each in headers]
    return Request({"type": "http", "headers": pairs, "client": (peer, 1)})


def test_beyond_loopback_only_a_trusted_proxy_names_an_analyst():
    assert Access(is_local=True).analyst(request())
    assert not Access(is_local=True).analyst(request("x-forwarded-for: 192.0.2.1"))
    assert not Access(is_local=False).analyst(request("x-user: a"))
    access = Access(False, Proxy.of("X-User", ["192.0.2.0/24"], ["fraud.example.com"]))
    assert access.analyst(request("x-user: é", peer="192.0.2.1")) == "é"
    assert not access.analyst(request("x-user: a"))
    assert not access.analyst(request(peer="192.0.2.1"))
    assert not access.analyst(request("x-user: a", "x-user: b", peer="192.0.2.1"))
    for options in ("X-User", [], []), (None, ["::1"], ["n"]), ("X-User", ["proxy"], ["n"]):
        with pytest.raises(UsageError):
            Proxy.of(*options)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("origin: http://localhost:8050", True),
        ("origin: http://localhost:8051", False),
        ("origin: null", False),
        ("sec-fetch-site: same-origin", True),
        ("sec-fetch-site: same-site", False),
    ],
)
def test_only_the_same_origin_may_write(header, expected):
    assert is_same_origin(request("host: localhost:8050", header)) is expected
