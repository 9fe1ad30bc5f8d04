import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer, TopicPartition

import fraudstream
from tests.topics import message

DOCS = Path(__file__).parents[3] / "docs"

STORED = {
    "format_version": 1,
    "alert_id": "5d41402abc4b2a76b9719d911017c592",
    "transaction_id": "542",
    "run": "k3f9",
    "time": 406.0,
    "entities": {"card": "****1234"},
    "score": 0.9,
    "threshold": 0.2,
    "amount": 12.5,
    "model": {"name": "resnet", "version": "0123456789ab"},
    "reasons": [{"input": "V14", "value": -9.0, "contribution": 3.5}],
    "transaction": {"V14": -9.0, "Amount": 12.5},
    "source": {"topic": "transactions", "partition": 0, "offset": 7},
    "produced_at": "2026-05-01T09:30:00Z",
    "scored_at": "2026-05-01T09:30:00.012000Z",
}


def publish(topics, *ids, **fields):
    topics.send([message(STORED, transaction_id=each, **fields) for each in ids], topics.alerts)


def subscribe(topics, **options):
    options = {"alerts_topic": topics.alerts, "until_caught_up": True} | options
    return fraudstream.subscribe(topics.bootstrap, **options)


def ids(alerts):
    return [alert.transaction_id for alert in alerts]


def test_a_stored_alert_of_format_1_opens_whole(topics):
    publish(topics, "542")
    (alert,) = subscribe(topics, from_beginning=True)
    assert isinstance(alert, fraudstream.Alert)
    assert alert.model_dump(mode="json", exclude_unset=True) == STORED


def test_an_alert_whose_handler_failed_comes_again(topics):
    publish(topics, "1", "2", "3")
    with pytest.raises(ZeroDivisionError), closing(subscribe(topics, group=topics.group)) as alerts:
        for alert in alerts:
            1 / (int(alert.transaction_id) - 2)
    assert ids(subscribe(topics, group=topics.group)) == ["2", "3"]
    assert ids(subscribe(topics, group=topics.group)) == []


def test_without_a_group_it_begins_at_the_call(topics):
    publish(topics, "before")
    alerts = subscribe(topics)
    publish(topics, "after")
    assert ids(alerts) == ["after"]


def test_low_scores_junk_and_aborted_alerts_are_left_out(topics, name, caplog):
    publish(topics, "low", score=0.3)
    topics.send([b"junk", None], topics.alerts)
    with closing(KafkaProducer(bootstrap_servers=topics.bootstrap, transactional_id=name)) as dead:
        dead.init_transactions()
        dead.begin_transaction()
        dead.send(topics.alerts, message(STORED)).get(30)
        dead.abort_transaction()
    publish(topics, "high")
    assert ids(subscribe(topics, from_beginning=True, min_score=0.5)) == ["high"]
    assert "offset 1: it is not an alert" in caplog.text


def test_an_alert_of_a_newer_format_is_not_passed_over(topics):
    publish(topics, "1", format_version=2)
    with pytest.raises(fraudstream.FraudstreamError, match="upgrade"):
        list(subscribe(topics, from_beginning=True))


def test_deleted_alerts_stop_a_group_until_it_is_told_to_go_on(topics):
    publish(topics, "read")
    assert ids(subscribe(topics, group=topics.group)) == ["read"]
    publish(topics, "deleted", "left")
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.alerts, 0): 2})
    with pytest.raises(fraudstream.FraudstreamError, match="deleted before they were read"):
        list(subscribe(topics, group=topics.group))
    assert ids(subscribe(topics, group=topics.group, skip_deleted=True)) == ["left"]


def test_the_command_counts_what_it_skipped_and_keeps_text_as_text(topics, cli):
    publish(topics, "1", "\x1b[2J2")
    skipping = cli("alerts", "--until-caught-up", "--json", *topics.flags())
    assert (skipping.stdout, "skipped 2 earlier alerts" in skipping.stderr) == ("", True)
    table = cli("alerts", "--until-caught-up", "--from-beginning", *topics.flags()).stdout
    assert "\\x1b[2J2" in table.splitlines()[2]
    assert "V14=-9.0" in table


def test_the_published_schema_is_that_of_the_alert():
    published = json.loads((DOCS / "alert.schema.json").read_text())
    assert published == fraudstream.Alert.model_json_schema(mode="serialization")


@pytest.mark.parametrize("example", [0, 1])
def test_the_examples_in_the_docs_print_alerts(topics, example):
    code = re.findall(r"```python\n(.*?)```", (DOCS / "guides" / "alerts.md").read_text(), re.S)[
        example
    ]
    code = code.replace("localhost:9092", topics.bootstrap).replace("fraud-alerts", topics.alerts)
    publish(topics, "542")
    with subprocess.Popen(
        [sys.executable, "-u", "-c", code.replace("case-desk", topics.group)],
        env={"FRAUDSTREAM_ALERTS_TOPIC": topics.alerts},
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        line = process.stdout.readline()
        process.kill()
    assert line.split()[:2] == ["542", "0.9"]


def test_junk_with_a_format_version_blocks_no_group(topics, caplog):
    junk = [b'{"format_version": 2}', message(STORED, format_version="junk")]
    topics.send(junk, topics.alerts)
    publish(topics, "1")
    assert ids(subscribe(topics, group=topics.group)) == ["1"]
    assert caplog.text.count("it is not an alert") == 2
