import json
import signal
import threading
import time
from datetime import UTC, datetime

import pytest
from kafka import TopicPartition

from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_consumer.telemetry.feed_checks import MISMATCH_LIMIT
from tests.in_process import invoke
from tests.topics import FRAUD, GENUINE, message, wait_for


def score(topics, client="librdkafka", **options):
    options = ScoreOptions(group=topics.group, until_caught_up=True, **options)
    scorer = Scorer(topics.settings(client=client), OnnxModel.load(), options)
    scorer.run(threading.Event())
    totals = scorer.status().totals
    return totals.transactions, totals.alerts, totals.dead_letters


def frauds(*ids):
    return [message(FRAUD, id=each) for each in ids]


def test_each_message_is_scored_or_dead_lettered_once(topics, client):
    topics.send([*frauds("1"), b"\xffjunk", message(GENUINE), None, *frauds("2")])
    topics.send([b"x" * 1_000_000], partition=1, key=None)
    assert score(topics, client) == (3, 2, 3)
    assert score(topics, client) == (0, 0, 0)
    assert [record.key for record in topics.read(topics.alerts)] == [b"1", b"2"]
    letters = {dict(r.headers)["cause"]: r for r in topics.read(topics.dead_letters)}
    assert (letters[b"not-utf8"].key, letters[b"not-utf8"].value) == (b"k", b"\xffjunk")
    assert dict(letters[b"tombstone"].headers)["source-offset"] == b"3"
    assert len(letters[b"too-large"].value) == 1_000_000
    assert topics.committed() == {0: 5, 1: 1, 2: 0}


def test_start_places_a_new_group_and_no_other(topics, client):
    topics.send(frauds("before"))
    assert score(topics, client, start="latest") == (0, 0, 0)
    topics.send(frauds("after"))
    score(topics, client, start="latest")
    assert topics.alerted_ids() == ["after"]


def test_start_at_a_time(topics):
    now = int(time.time())
    topics.send(frauds("early"), timestamp_ms=(now - 60) * 1000)
    topics.send(frauds("early elsewhere"), partition=1, timestamp_ms=(now - 60) * 1000)
    topics.send(frauds("late"), timestamp_ms=now * 1000)
    score(topics, start=datetime.fromtimestamp(now - 30, UTC))
    assert topics.alerted_ids() == ["late"]


def test_deleted_offsets_stop_the_scorer_until_it_is_told_to_go_on(topics, client, cli):
    score(topics, client)
    topics.send(frauds("deleted", "left"))
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.transactions, 0): 1})
    flags = ["--until-caught-up", "--group", topics.group, *topics.flags(client=client)]
    assert cli("score", *flags, status=1).stderr.rstrip().endswith("--skip-deleted")
    score(topics, client, skip_deleted=True)
    assert topics.alerted_ids() == ["left"]


def test_a_wrong_feed_stops_the_scorer_and_the_printed_command_gets_past_it(topics, cli):
    topics.send([b'{"other": 1}'] * MISMATCH_LIMIT + frauds("1"))
    flags = ["--until-caught-up", "--group", topics.group, *topics.flags()]
    error = cli("score", *flags, status=1).stderr.splitlines()[-1]
    assert "lack the model's columns" in error
    cli(*error.partition(": fraudstream ")[2].split())
    assert topics.alerted_ids() == ["1"]
    assert len(topics.read(topics.dead_letters)) == MISMATCH_LIMIT


def test_sigterm_commits_and_leaves_the_group(topics, client, spawn):
    scorer = spawn("score", "--json", "--group", topics.group, *topics.flags(client=client))
    topics.send([*frauds("1"), message(GENUINE)])
    wait_for(lambda: topics.committed().get(0) == 2)
    scorer.send_signal(signal.SIGTERM)
    output, _ = scorer.communicate(timeout=60)
    assert scorer.returncode == 0
    assert json.loads(output).items() >= {"transactions": 2, "alerts": 1}.items()
    with topics.admin() as admin:
        assert admin.describe_groups([topics.group])[topics.group]["members"] == []


@pytest.mark.parametrize("start", ["yesterday", "1"])
def test_a_wrong_start_is_a_wrong_call(start):
    assert "earliest, latest or a time" in invoke("score", "--start", start, status=2).stderr
