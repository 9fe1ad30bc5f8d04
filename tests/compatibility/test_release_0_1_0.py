"""Reads the model files, messages and state that release 0.1.0 stored. The data is synthetic.

These tests use only the command line, `fraudstream.subscribe` and plain kafka-python, so that they
stay as they are when the code changes. If one fails, add a migration. Never change a stored file.
"""

import json
import lzma
import socket
import time
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest
from kafka import OffsetAndMetadata, TopicPartition

import fraudstream
from tests.compatibility.records import Topics, load_records

STORED = Path(__file__).with_name("release-0.1.0")
MESSAGES = load_records(STORED / "messages.parquet")
ALERT_ON_ALL = "--threshold=1e-12"
SCORE_TOLERANCE = 1e-6


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder with the stored models, their tables and their scores, decompressed."""
    folder = tmp_path_factory.mktemp("release")
    for path in STORED.glob("*.xz"):
        (folder / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
    return folder


@pytest.fixture
def topics(bootstrap, name):
    """Empty topics, with the partitions and settings that the release gave them."""
    topics = Topics(bootstrap, name)
    settings = json.loads((STORED / "topics.json").read_text())
    with topics.admin() as admin:
        named = {topics.names[topic]: each for topic, each in settings.items()}
        admin.create_topics(named, wait_for_metadata=True)
    return topics


def stored(topic):
    return [record for record in MESSAGES if record["topic"] == topic]


def values(records):
    return [json.loads(record["value"]) for record in records]


def by_transaction(alerts):
    found = {(alert["run"] or "", alert["transaction_id"]): alert for alert in alerts}
    assert len(found) == len(alerts), "a transaction has two alerts"
    return found


def score(cli, topics, model):
    options = [f"--model={model}", f"--group={topics.group}", ALERT_ON_ALL, "--until-caught-up"]
    cli("score", *options, *topics.flags)
    return by_transaction(values(topics.read("alerts")))


def assert_includes(found, expected):
    """A later release may add fields at any depth, but must keep those that were there."""
    if isinstance(expected, dict):
        for field, value in expected.items():
            assert_includes(found[field], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_includes(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("model", ["plain", "categorical", "history"])
def test_a_model_file_gives_the_same_scores(cli, files, tmp_path, model):
    out = tmp_path / "scores.csv"
    cli("predict", files / f"{model}.csv", "--model", files / f"{model}.onnx", "--out", out)
    expected = pd.read_csv(files / f"{model}-scores.csv")
    found = pd.read_csv(out)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=SCORE_TOLERANCE)


def test_json_and_avro_transactions_raise_the_same_alerts(cli, files, topics):
    topics.send(stored("schemas") + stored("transactions"))
    found = score(cli, topics, files / "categorical.onnx")
    expected = by_transaction(values(stored("alerts")))
    assert found.keys() == expected.keys()
    for transaction, alert in expected.items():
        assert found[transaction].keys() >= alert.keys()
        assert found[transaction]["score"] == pytest.approx(alert["score"], abs=SCORE_TOLERANCE)
        for field in ("time", "amount", "entities", "threshold", "model", "transaction"):
            assert_includes(found[transaction][field], alert[field])


def test_a_subscriber_gets_every_field_of_the_alerts(topics):
    topics.send(stored("alerts"))
    alerts = fraudstream.subscribe(
        topics.bootstrap,
        alerts_topic=topics.names["alerts"],
        from_beginning=True,
        until_caught_up=True,
    )
    found = by_transaction([alert.model_dump(mode="json") for alert in alerts])
    assert_includes(found, by_transaction(values(stored("alerts"))))


def test_a_dead_letter_is_listed_and_retried(cli, files, topics):
    (letter,) = stored("dead-letter")
    headers = {header["name"]: header["value"] for header in letter["headers"]}
    headers["source-topic"] = topics.names["transactions"].encode()
    topics.send([letter | {"headers": [{"name": n, "value": v} for n, v in headers.items()]}])

    listed = json.loads(cli("dead-letters", "list", "--json", *topics.flags).stdout)
    assert (listed["cause"], listed["reason"]) == ("missing-field", headers["reason"].decode())
    assert (listed["bytes"], listed["retried"]) == (len(letter["value"]), False)

    cli("dead-letters", "retry", *topics.flags)
    (alert,) = score(cli, topics, files / "categorical.onnx").values()
    expected = pd.read_csv(files / "categorical-scores.csv", index_col="id").score
    assert alert["transaction_id"] == json.loads(letter["value"])["id"]
    assert alert["score"] == pytest.approx(expected[alert["transaction_id"]], abs=SCORE_TOLERANCE)


def test_the_dashboard_reads_statistics_outcomes_and_alerts(spawn, topics):
    """The messages are moved to this test's topic, and the statistics to the present."""
    topic = topics.names["transactions"]
    reports = [each | {"topic": topic, "at": time.time()} for each in values(stored("statistics"))]
    alerts = values(stored("alerts"))
    for alert in alerts:
        alert["source"]["topic"] = topic
    topics.send(stored("outcomes"))
    for kind, messages in (("alerts", alerts), ("statistics", reports)):
        pairs = zip(stored(kind), messages, strict=True)
        topics.send([record | {"value": json.dumps(each).encode()} for record, each in pairs])
    frauds = sum(outcome["label"] for outcome in values(stored("outcomes")))
    assert frauds > 0

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    dashboard = spawn("dashboard", f"--port={port}", *topics.flags)
    assert any(f":{port}" in line for line in dashboard.stderr)
    deadline = time.monotonic() + 60
    while True:
        with urlopen(f"http://127.0.0.1:{port}/api/overview", timeout=60) as response:
            overview = json.load(response)
        groups = [group["name"] for group in overview["groups"]]
        caught = overview["quality"]["live"]["frauds_caught"]
        if groups == [reports[0]["group"]] and caught == frauds:
            break
        assert time.monotonic() < deadline, overview
        time.sleep(0.1)


def restore_group(topics):
    """Put back the group's offsets and state, as they are once Kafka has deleted what it scored."""
    ends = json.loads((STORED / "committed-offsets.json").read_text())
    filler = {"topic": "transactions", "key": None, "value": b"deleted"}
    topics.send([filler | {"partition": n} for n, end in enumerate(ends) for _ in range(end)])
    offsets = {TopicPartition(topics.names["transactions"], n): end for n, end in enumerate(ends)}
    with topics.admin() as admin:
        admin.delete_records(offsets)
    with topics.consumer(group_id=topics.group) as consumer:
        consumer.commit({at: OffsetAndMetadata(end, "", -1) for at, end in offsets.items()})
    topics.send(load_records(STORED / "state.parquet"))


def test_a_group_goes_on_from_its_history_state(cli, files, topics):
    """The state holds a live feed and the run "trial", which share their cards and terminals.

    The scorer runs twice, so the second run reads whatever a migration has written in the first.
    """
    restore_group(topics)
    following = load_records(STORED / "following-messages.parquet")
    topics.send([record for record in following if record["topic"] == "outcomes"])
    transactions = [record for record in following if record["topic"] == "transactions"]
    transactions.sort(key=lambda record: json.loads(record["value"])["paid_at"])
    half = len(transactions) // 2
    for part in (transactions[:half], transactions[half:]):
        topics.send(part)
        alerts = score(cli, topics, files / "history.onnx")

    expected = pd.read_parquet(STORED / "following-features.parquet")
    found = pd.DataFrame(
        {"run": run, "id": id, "score": alert["score"]} | alert["transaction"]
        for (run, id), alert in sorted(alerts.items())
    )
    # The stored features are exact, but an alert rounds them to three decimals.
    found = found[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-6, atol=0.00051)
    assert (found.score - expected.score).abs().max() < SCORE_TOLERANCE
    assert topics.read("dead-letter") == []
