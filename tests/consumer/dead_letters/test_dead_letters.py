import json
import threading
from contextlib import closing

import confluent_kafka
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import TopicPartition

from fraudstream.batch.faults import Fault
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import RetriableError
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.kafka.sizes import CAUTIOUS_TOPIC_LIMIT, DEFAULT_TOPIC_LIMIT, stored_size
from fraudstream.messages.dead_letter import dead_letter, read_headers
from fraudstream.messages.record import Record
from fraudstream_console.printing.dead_letters import letter_fields, letter_line
from fraudstream_consumer.dead_letters import retry as retrying
from fraudstream_consumer.dead_letters.reader import DeadLetterReader, Letter
from tests.consumer.test_scorer import frauds, score
from tests.topics import FRAUD, GENUINE, message, wait_for

CARD = "4111111111111234"
JUNK = [
    (b"hello", "not-json", "character 0"),
    (b"\xff\xfe", "not-utf8", "byte 0"),
    (b"", "empty", "empty"),
    (None, "tombstone", "no value"),
    (message(GENUINE) * 2, "not-json", "Extra data"),
    (b"[" * 100_000, "too-deep", "nested"),
    (b'{"V1": 1}', "missing-field", "V2"),
    (message(GENUINE, V3=None), "not-a-number", "V3 is missing"),
    (message(GENUINE, V4=float("nan")), "not-a-number", "V4 is missing"),
    (message(GENUINE, V5=1e39), "out-of-range", "V5"),
    (message(GENUINE, V6=True), "not-a-number", "V6 is not a number"),
    (message(GENUINE, Amount="one"), "not-a-number", "Amount is not a number"),
]
AT_THE_LIMIT = b"x" * (DEFAULT_TOPIC_LIMIT - 73)


def send(topics, values, topic=None, **fields):
    """Through librdkafka, which can be made to send any size."""
    config = {"bootstrap.servers": topics.bootstrap, "message.max.bytes": 10**8, "batch.size": 1}
    producer, failures = confluent_kafka.Producer(config), []
    for value in values:
        producer.produce(
            topic or topics.transactions,
            value,
            partition=0,
            on_delivery=lambda error, _: failures.append(error),
            **{"key": b"k"} | fields,
        )
    assert producer.flush(30) == 0
    assert not any(failures), failures


def limit(topics, topic, size):
    with topics.admin() as admin, closing(Cluster(topics.settings())) as cluster:
        topics.limit_size(admin, topic, size)
        wait_for(lambda: cluster.size_limit(topic) == size)


def post(topics, *causes):
    """A letter for each cause, with the cause for its value."""
    for offset, cause in enumerate(causes):
        record = Record(topics.transactions, 0, offset, 0, b"k", cause.encode())
        letter = dead_letter(topics.dead_letters, record, Fault(cause, "why"), 10_000)
        topics.send([letter.value], letter.topic, headers=letter.headers)


def retry(topics, client="librdkafka", causes=()):
    with closing(Cluster(topics.settings(client=client))) as cluster:
        job = retrying.Retry(DeadLetterReader(cluster, f"{topics.group}-retry"), threading.Event())
        job.run(causes)
    return job.resent, job.given_up


def values(topics):
    return [record.value for record in topics.read(topics.transactions)]


def test_each_bad_message_becomes_a_named_letter_and_its_neighbours_are_scored(topics, client):
    assert stored_size(b"k", AT_THE_LIMIT) == DEFAULT_TOPIC_LIMIT
    cases = [*JUNK, (AT_THE_LIMIT, "too-large", "over the limit")]
    send(topics, [each for value, _, _ in cases for each in (value, *frauds("1"))], key=b"\xff")
    assert score(topics, client) == (len(cases), len(cases), len(cases))
    for letter, (value, cause, named) in zip(topics.read(topics.dead_letters), cases, strict=True):
        headers = read_headers(letter)
        assert (headers.cause, letter.key) == (cause, b"\xff")
        assert named in headers.reason
        assert (headers.truncated_from is not None) == (value is AT_THE_LIMIT)
        assert letter.value == (value or b"") or value is AT_THE_LIMIT


def test_small_topics_stop_neither_large_junk_nor_many_letters_and_alerts(topics, client):
    limit(topics, topics.dead_letters, 2000)
    limit(topics, topics.alerts, 4000)
    topics.send([b"x" * 5000, *[b"junk"] * 200, *frauds(*["1"] * 200, "long" * 10_000)])
    topics.send([b"junk"], key=b"k" * 5000)
    assert score(topics, client) == (201, 201, 202)


def test_letters_are_cut_cautiously_where_the_limit_cannot_be_seen(topics, monkeypatch):
    limit(topics, topics.dead_letters, CAUTIOUS_TOPIC_LIMIT)
    monkeypatch.setattr(Cluster, "size_limit", lambda *_: None)
    topics.send([b"x" * 500_000])
    assert score(topics) == (0, 0, 1)


def test_retry_resends_the_originals_once_even_past_the_clients_own_limits(topics, client):
    limit(topics, topics.transactions, 4_000_000)
    sent = [b"y" * 3_000_000, None]
    send(topics, sent)
    assert score(topics, client) == (0, 0, 2)
    assert retry(topics, client) == (2, 0)
    assert retry(topics, client) == (0, 0)
    records = topics.read(topics.transactions)
    assert [record.key for record in records] == [b"k"] * 4
    assert [values(topics).count(value) for value in sent] == [2, 2]


def test_a_header_name_that_is_not_utf8_is_passed_or_named(topics):
    class Latin1(str):
        def encode(self, *_):
            return super().encode("latin-1")

    topics.send([b"junk", message(FRAUD)] * 200, headers=[(Latin1("é"), b"1"), ("sound", b"2")])
    assert score(topics) == (200, 200, 200)
    topics.group += "-other"
    with pytest.raises(FraudstreamError, match=r"header name.*--client librdkafka"):
        score(topics, "kafka-python")


def test_retry_by_cause_leaves_the_others_waiting(topics, cli):
    post(topics, "not-json", "missing-field", "not-json")
    topics.send([b"no letter"], topics.dead_letters)
    flags = ["--json", f"--group={topics.group}-retry", *topics.flags()]
    done = cli("dead-letters", "retry", "--cause=missing-field", *flags)
    assert json.loads(done.stdout)["resent"] == 1
    listed = map(json.loads, cli("dead-letters", "list", *flags).stdout.splitlines())
    assert [(each["cause"], each["retried"]) for each in listed] == [
        ("not-json", False),
        ("missing-field", True),
        ("not-json", False),
    ]
    assert retry(topics) == (2, 0)
    assert values(topics) == [b"missing-field", b"not-json", b"not-json"]


@pytest.mark.parametrize("committed", [False, True])
def test_an_interrupted_retry_doubles_nothing_and_ignores_its_echo(topics, monkeypatch, committed):
    post(topics, "not-json")
    resend = retrying.Retry._resend

    def fail_once(job, processor, batch, cause):
        if batch.values:
            monkeypatch.undo()
            if committed:
                resend(job, processor, batch, cause)
            post(topics, "not-json")
            raise RetriableError("the broker is away")

    monkeypatch.setattr(retrying.Retry, "_resend", fail_once)
    retry(topics)
    assert values(topics) == [b"not-json"]


def test_retry_says_when_the_original_of_a_cut_letter_is_gone(topics, cli):
    limit(topics, topics.dead_letters, 2000)
    topics.send([b"a" * 5000, b"b" * 5000])
    score(topics)
    with topics.admin() as admin:
        admin.delete_records({TopicPartition(topics.transactions, 0): 1})
    done = cli("dead-letters", "retry", f"--group={topics.group}-retry", *topics.flags(), status=1)
    assert "offset 0: its letter was cut short, and the original is gone" in done.stderr
    assert values(topics) == [b"b" * 5000] * 2


def listed(key, value):
    letter = dead_letter("d", Record("t", 0, 0, 0, key, value), Fault("not-json", "why"), 10_000)
    record = Record("d", 0, 0, 0, letter.key, letter.value, letter.headers)
    return Letter(record, read_headers(record), retried=False)


@pytest.mark.parametrize(
    "content",
    [
        CARD.encode(),
        b"4111 1111 1111 1234",
        f'{{"card": {CARD}.0, "note": "x.{CARD}"}}'.encode(),
        "".join(f"\\u003{digit}" for digit in CARD).encode(),
        CARD.encode("utf-16-le"),
        b"\xff" + CARD.encode(),
    ],
)
def test_no_listing_shows_a_card_number(content):
    letter = listed(content, content)
    assert "4111" not in letter_line(letter) + json.dumps(letter_fields(letter))
    assert not any(
        digit in (letter_fields(letter)["value"] or "").replace("****1234", "") for digit in "1234"
    )


def test_values_that_are_known_to_be_safe_are_listed_as_they_are():
    text = '{"id": "café-7", "Time": 1704067200000, "V1": -2.3122265423263, "shop": null}'
    assert letter_fields(listed(None, text.encode()))["value"] == text


@given(st.none() | st.binary(), st.binary(), st.integers(1, 2000))
def test_any_letter_can_be_listed_and_steers_no_terminal(key, value, times):
    assert letter_line(listed(key, value * times)).isprintable()
