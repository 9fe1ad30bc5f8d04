"""`fraudstream loadtest` on a real broker."""

import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil
import pytest
from kafka import KafkaConsumer, KafkaProducer
from kafka.admin import ConfigResource

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_console.loadtest.heartbeats import Heartbeats
from tests.dashboard.browser import alert, report
from tests.topics import FRAUD, GENUINE, wait_for

SHORT = ("--rate=100", "--duration=1", "--warm-up=0")


@pytest.fixture
def rows(tmp_path):
    table = [FRAUD, *(row.values() for row in [FRAUD] + [GENUINE] * 99)]
    path = tmp_path / "<b>rows.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in table))
    return path


def topics_beginning(topics, prefix):
    with topics.admin() as admin:
        return {topic for topic in admin.list_topics() if topic.startswith(prefix)}


def said_until(process, words):
    said = ""
    while not (line := process.stderr.readline()).startswith(words):
        assert line, said
        said += line
    return said


def once_sending(process):
    """The prefix of the test's own topics, and its scorer."""
    said = said_until(process, "sending")
    assert "caps: 200,000 a second, 5,000 MB and 600 s" in said
    (scorer,) = (
        each for each in psutil.Process(process.pid).children() if "score" in each.cmdline()
    )
    return re.search(r"group (fraudstream-loadtest-\w+)", said)[1], scorer


@contextmanager
def repeating(work):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        running.result()


@contextmanager
def careless_scorer(topics, copies):
    """Publishes each alert as many times as `copies` says, in turn, and then once."""
    servers, copies = topics.bootstrap.split(","), iter(copies)
    consumer = KafkaConsumer(
        topics.transactions,
        bootstrap_servers=servers,
        group_id=topics.group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
    )
    producer = KafkaProducer(bootstrap_servers=servers)

    def score():
        if owned := {each.partition: 0 for each in consumer.assignment()}:
            fields = {"group": topics.group, "alerts_topic": topics.alerts, "lag": owned}
            producer.send(topics.statistics, report(topics.transactions, **fields))
        for records in (fetched := consumer.poll(1000)).values():
            for row in (json.loads(record.value) for record in records):
                for _ in range(next(copies, 1) if row["V14"] == FRAUD["V14"] else 0):
                    producer.send(topics.alerts, alert(row["id"], run=row["run"])).get(30)
        if fetched:
            consumer.commit()

    consumer.partitions_for_topic(topics.transactions)
    with closing(consumer), closing(producer), repeating(score):
        yield


def test_a_scorer_paused_for_a_second_shows_in_the_tail(spawn, topics, rows, tmp_path):
    page = tmp_path / "load.html"
    load = ("--rate=1000", "--duration=3", "--warm-up=0", "--max-p99=900", "--format=avro")
    test = spawn(
        "loadtest", rows, "--bootstrap", topics.bootstrap, *load, "--json", "--report", page
    )
    prefix, scorer = once_sending(test)
    time.sleep(0.3)
    scorer.suspend()
    assert f"{prefix}-transactions-schemas" in topics_beginning(topics, prefix)
    time.sleep(1)
    scorer.resume()
    out, err = test.communicate(timeout=120)

    result = json.loads(out)
    assert result["latency_ms"]["p99"] > 900 and result["steps"][0]["max_lag"] > 500
    assert result["latency_ms"]["p99.9"] is None
    audit = result["audit"]
    assert audit["sent"] == audit["scored"] == 3001
    assert audit["alerts_expected"] == audit["alerts_seen"] == 1001
    (failure,) = result["failures"]
    assert test.returncode == 1 and "over --max-p99 900" in failure and failure in err
    assert not topics_beginning(topics, prefix)
    html = page.read_text()
    assert html.count("<img") == 6 and "&lt;b&gt;rows.csv" in html and "<b>rows" not in html


def test_a_synthetic_backlog_is_drained_away_from_the_topics_in_the_environment(cli, topics):
    live = {f"FRAUDSTREAM_{name.upper()}": str(value) for name, value in topics.options.items()}
    live["FRAUDSTREAM_SCORE_GROUP"] = topics.group
    result = cli("loadtest", "--backlog=5000", "--min-rate=1", env=os.environ | live)

    assert "data: synthetic" in result.stderr and topics.bootstrap in result.stderr
    assert re.search(r"^5,000 +5,000 +0 +([1-9]\d*) +\1 +0 +0 +0\n\nPassed", result.stdout, re.M)
    for topic in (topics.transactions, topics.alerts, topics.dead_letters):
        assert not topics.read(topic)


def test_ctrl_c_removes_the_scorer_and_every_topic_with_the_prefix(spawn, topics, rows):
    test = spawn("loadtest", rows, "--bootstrap", topics.bootstrap, "--rate=100", "--duration=300")
    prefix, scorer = once_sending(test)
    with topics.admin() as admin:
        admin.create_topics({f"{prefix}-transactions-state": {}, f"{prefix}0-transactions": {}})
        asked = ConfigResource("TOPIC", f"{prefix}-transactions", {"retention.ms": None})
        (found,) = admin.describe_configs([asked])["topic"].values()
    assert found["retention.ms"]["value"] == "3600000"
    test.send_signal(signal.SIGINT)
    out, err = test.communicate(timeout=60)

    assert test.returncode == 1 and not out and "stopped before its end" in err
    assert topics_beginning(topics, prefix) == {f"{prefix}0-transactions"}
    assert not scorer.is_running()


def test_the_audit_catches_a_lost_and_a_doubled_alert(cli, topics, rows):
    with careless_scorer(topics, copies=[1, 0, 2]):
        flags = (*topics.flags(), "--group", topics.group, "--json")
        result = cli("loadtest", rows, *SHORT, *flags, status=1)

    audit = json.loads(result.stdout)["audit"]
    assert audit["alerts_seen"] == audit["alerts_expected"]
    assert (audit["lost"], audit["duplicated"], audit["unexpected"]) == (1, 1, 0)
    assert "alerts lost: 1" in result.stderr and "alerts duplicated: 1" in result.stderr


def test_scorers_that_raise_no_alert_on_the_probe_get_no_load(cli, topics, rows):
    with careless_scorer(topics, copies=[0]):
        result = cli("loadtest", rows, *SHORT, *topics.flags(), "--group", topics.group, status=1)
    assert "no load was sent" in result.stderr
    assert len(topics.read(topics.transactions)) == 1


def test_a_scorer_that_publishes_elsewhere_is_sent_nothing(cli, spawn, topics, rows, name):
    spawn("score", *topics.flags(alerts_topic=f"{name}-live"), "--group", topics.group)
    result = cli("loadtest", rows, *SHORT, *topics.flags(), "--group", topics.group, status=1)
    assert f"publishes to topic {name}-live" in result.stderr
    assert not topics.read(topics.transactions)


def test_only_the_groups_own_new_heartbeats_vouch_for_a_partition(topics):
    def beat(*partitions, topic=topics.transactions, **more):
        fields = {"group": topics.group, "alerts_topic": topics.alerts} | more
        return report(topic, lag=dict.fromkeys(partitions, 0), **fields)

    topics.send([beat(0, 1, 2)], topics.statistics)
    with closing(Cluster(topics.settings())) as cluster:
        heartbeats = Heartbeats(cluster, topics.group)
    harmless = [b"junk", beat(0), beat(1, topic="live", alerts_topic="live-alerts")]
    harmless.append(beat(2, group="rival", shadow=True, alerts_topic=f"{topics.alerts}-shadow"))
    topics.send([*harmless, beat(2, group="stray", alerts_topic="live-alerts")], topics.statistics)
    with pytest.raises(FraudstreamError, match="group stray"):
        heartbeats.follow(threading.Event())
    assert heartbeats.unheard_partitions() == 2


def test_a_search_drives_the_users_scorer_up_to_the_cap(spawn, topics, rows):
    flags = (*topics.flags(), "--group", topics.group)
    spawn("score", *flags)
    search = ("--find-max", "--rate=1000", "--cap-rate=1500", "--max-p99=60000", "--duration=1")
    test = spawn("loadtest", rows, *flags, *search, "--warm-up=0", "--format=avro", "--json")
    out, err = test.communicate(timeout=120)

    assert out, err
    result = json.loads(out)
    # On a busy machine a step may not hold.
    scored = {step["offered_rate"]: step["rate"] for step in result["steps"]}
    held = {rate: scored[rate] >= 0.9 * rate for rate in scored}
    assert list(held)[:2] == ([1000, 1500] if held[1000] else [1000]) and max(held) <= 1500
    assert result["max_rate"] == max(filter(held.get, held), default=None)
    assert test.returncode == (0 if held[1000] else 1)
    assert ("ended at --cap-rate" in err) == held.get(1500, False)
    assert len(topics.alerted_ids()) == result["audit"]["alerts_seen"] == 1 + 1000 * len(held)
    assert topics_beginning(topics, topics.transactions) == {topics.transactions}


def test_the_users_scorers_are_probed_before_they_get_a_backlog(spawn, topics, rows):
    flags = (*topics.flags(), "--group", topics.group)
    scorer = spawn("score", *flags)
    test = spawn("loadtest", rows, *flags, "--backlog=1000", "--json")
    said_until(test, "stop the scorers")
    assert len(topics.read(topics.transactions)) == 1
    scorer.terminate()
    said_until(test, "the backlog is in place")
    spawn("score", *flags)
    out, err = test.communicate(timeout=120)

    assert test.returncode == 0, err
    result = json.loads(out)
    (step,) = result["steps"]
    assert step["rate"] * step["seconds"] == pytest.approx(1000, rel=0.02)
    assert result["audit"]["alerts_seen"] == 11


def test_a_named_topic_that_has_traffic_is_not_written_to(cli, topics, rows):
    with (
        closing(KafkaProducer(bootstrap_servers=topics.bootstrap)) as producer,
        repeating(lambda: (producer.send(topics.transactions, b"live").get(30), time.sleep(0.05))),
    ):
        wait_for(lambda: topics.read(topics.transactions))
        result = cli("loadtest", rows, *SHORT, *topics.flags(), status=1)
    assert f"arriving on topic {topics.transactions}" in result.stderr
    assert {record.value for record in topics.read(topics.transactions)} == {b"live"}
