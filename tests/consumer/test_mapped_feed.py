"""A gateway's nested events, from a plain producer, alert as the flat file does."""

import json

import pandas as pd
import pytest

import fraudstream
from fraudstream.batch.faults import Fault
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.telemetry.feed_checks import FeedMonitor, WrongFeed
from tests.topics import FRAUD, GENUINE, message

MAPPING = """
where = "type = 'charge.succeeded'"
root = "data.object"
[fields]
amount = "data.object.cents / 100"
"""
ROWS = [(FRAUD if at % 3 == 0 else GENUINE) | {"id": f"p{at}"} for at in range(9)]


def event(row):
    fields = {name: value for name, value in row.items() if name != "Amount"}
    return {"type": "charge.succeeded", "data": {"object": fields | {"cents": 2000}}}


EVENTS = [*map(event, ROWS), *[{"type": "payout.paid"}] * 30]


@pytest.fixture
def mapping(tmp_path):
    (path := tmp_path / "feed.toml").write_text(MAPPING)
    return path


def expected_alerts():
    scores = fraudstream.load().predict(pd.DataFrame(ROWS))
    alerts = scores[scores.alert == 1]
    assert len(alerts) == 3
    return dict(zip(alerts.id, alerts.score, strict=True))


def alerts_on(topics):
    return {alert["transaction_id"]: alert["score"] for alert in topics.read_json(topics.alerts)}


def score(cli, topics, *more):
    flags = ["--until-caught-up", "--json", f"--group={topics.group}", *topics.flags()]
    return json.loads(cli("score", *flags, *more).stdout)


def test_nested_events_alert_as_the_flat_rows_do(cli, topics, mapping):
    broken = event(ROWS[0])
    broken["data"]["object"]["cents"] = "twenty"
    topics.create().send(map(message, [*EVENTS, broken]))
    totals = score(cli, topics, "--mapping", mapping)
    assert [totals[name] for name in ("transactions", "dead_letters", "filtered")] == [9, 1, 30]
    assert alerts_on(topics) == pytest.approx(expected_alerts(), abs=1e-5)
    assert sum(each["filtered"] for each in topics.read_json(topics.statistics)) == 30
    [letter] = topics.read(topics.dead_letters)
    assert b"data.object.cents is not a number" in b"".join(value for _, value in letter.headers)


def test_replay_sends_the_mapped_transactions(cli, topics, mapping, tmp_path):
    (path := tmp_path / "events.jsonl").write_bytes(b"\n".join(map(message, EVENTS)))
    said = cli("replay", path, "--mapping", mapping, "--speed", "max", *topics.flags()).stderr
    assert "without --mapping" in said and "skipped 30 other rows" in said
    assert score(cli, topics)["transactions"] == 9
    assert alerts_on(topics) == pytest.approx(expected_alerts(), abs=1e-5)


def test_the_python_api_takes_a_mapping_and_keeps_the_index(mapping):
    frame = pd.DataFrame(EVENTS[::-1], index=range(100, 139))
    scores = fraudstream.load().predict(frame, mapping=mapping)
    assert list(scores.index) == list(range(130, 139))
    assert sorted(scores.id[scores.alert == 1]) == sorted(expected_alerts())


def observe(count, faults):
    """The problems of a batch in which every message is refused or filtered."""
    batch = MessageBatch([b""] * count, lambda at: Record("t", 0, at, 0, None, b""), {0: count}, 0)
    filtered = [at for at in range(count) if at not in faults]
    monitor = FeedMonitor("t")
    monitor.observe(batch, MessageResult([], [], [], faults, filtered=filtered), 0)
    return set(monitor.problems)


def test_other_events_neither_count_as_refusals_nor_hide_them():
    assert observe(500, {}) == set()
    assert observe(500, dict.fromkeys(range(20), Fault("not-a-number", ""))) == {"refused"}
    with pytest.raises(WrongFeed):
        observe(2000, dict.fromkeys(range(0, 2000, 2), Fault("missing-field", "")))


def test_a_filter_that_nothing_passes_is_a_feed_problem():
    assert observe(1000, {}) == {"all-filtered"}
