"""`alerts --webhook` on a real broker, with a receiver on loopback."""

import base64
import json
import os
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import standardwebhooks

from fraudstream.delivery.delivery import WebhookDelivery
from fraudstream.delivery.rejected import RejectedAlerts
from fraudstream.delivery.webhook import Webhook, retry_after_seconds
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.kafka.kafka_python import reader
from tests.core.kafka.test_subscription import STORED
from tests.topics import message, wait_for

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class Receiver(ThreadingHTTPServer):
    """`answer(id)` gives the status of each POST."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://user:hunter2@127.0.0.1:{self.server_port}/hook/hunter3?key=hunter4"
        self.answer = lambda id: 204
        self.headers = {}
        self.posts = []

    @property
    def accepted(self):
        return [post.id for post in self.posts if post.status == 204]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        id = json.loads(body)["alert_id"]
        status = self.server.answer(id)
        self.server.posts.append(
            SimpleNamespace(id=id, status=status, body=body, headers=self.headers, at=time.time())
        )
        if status is None:
            self.close_connection = True
            return
        self.send_response(status, self.path)
        for name, value in {"content-length": "0", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def publish(topics, ids, partition=0, **fields):
    values = [message(STORED, alert_id=id, **fields) for id in ids]
    topics.send(values, topics.alerts, partition)
    return values


def deliver(topics, receiver, stopped=lambda: False, max_rejections=100, live=False, **settings):
    with closing(Webhook(receiver.url)) as webhook:
        WebhookDelivery(
            topics.settings(**settings),
            webhook,
            topics.group,
            max_rejections=max_rejections,
            skip_deleted=False,
            stopped=stopped,
        ).run(until_caught_up=not live, min_score=0)


def kept(topics, group=None):
    return [stored.alert.alert_id for stored in RejectedAlerts(topics.settings()).read(group)]


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_stored_alert_is_posted_with_a_valid_signature(topics, receiver, cli, tmp_path, source):
    values = publish(topics, ["a", "b\r\nx: é"], from_a_later_version={"é": [1]})
    (tmp_path / "secret").write_text(SECRET + "\n")
    flags = [f"--webhook-secret-file={tmp_path / 'secret'}"] if source == "file" else []
    env = os.environ | ({} if flags else {"FRAUDSTREAM_WEBHOOK_SECRET": SECRET})
    flags += ["--webhook", receiver.url, "--until-caught-up", "--json", *topics.flags()]
    result = cli("alerts", *flags, env=env)
    assert json.loads(result.stdout) == {"delivered": 2, "rejected": 0}
    assert "hunter" not in result.stderr and SECRET[6:] not in result.stderr
    assert [post.body for post in receiver.posts] == values
    for post in receiver.posts:
        standardwebhooks.Webhook(SECRET).verify(post.body, dict(post.headers))
    headers = receiver.posts[0].headers
    assert headers["webhook-id"] == headers["idempotency-key"] == "a"
    assert headers["authorization"] == "Basic " + base64.b64encode(b"user:hunter2").decode()


def test_a_kill_during_an_outage_loses_nothing_without_a_group(topics, receiver, spawn, cli):
    publish(topics, "abcd")
    receiver.answer = lambda id: {"a": 204, "b": 422}.get(id, 503)
    command = ["alerts", "--webhook", receiver.url, *topics.flags()]
    process = spawn(*command)
    wait_for(lambda: [post.id for post in receiver.posts].count("c") >= 3)
    process.kill()
    log = process.communicate()[1]
    assert "HTTP 503" in log and "hunter" not in log
    publish(topics, "e")
    receiver.answer = lambda id: 204
    cli(*command, "--until-caught-up")
    assert receiver.accepted == list("abcde")


def test_failures_are_retried_no_sooner_than_the_receiver_asks(topics, receiver):
    publish(topics, "a")
    answers = iter([429, None, 204])
    receiver.answer, receiver.headers = lambda id: next(answers), {"retry-after": "1"}
    deliver(topics, receiver)
    first, second, _ = receiver.posts
    assert second.at - first.at >= 1
    assert {post.headers["webhook-id"] for post in receiver.posts} == {"a"}


def test_retry_after_is_a_number_or_a_date():
    later = format_datetime(datetime.now(UTC) + timedelta(minutes=30), usegmt=True)
    assert 0 < retry_after_seconds(later) <= 1800
    assert [retry_after_seconds(text) for text in ("7", "9" * 500, "-1", "")] == [7, 3600, 0, 0]


def test_a_receiver_that_stays_down_ends_the_command_and_loses_nothing(topics, receiver):
    publish(topics, "ab")
    receiver.answer = lambda id: 204 if id == "a" else 500
    with pytest.raises(FraudstreamError, match=r"gave up on the webhook.*HTTP 500"):
        deliver(topics, receiver, give_up_after=2)
    assert topics.committed(topics.alerts)[0] == 1


def test_stopping_during_an_outage_leaves_the_alert_uncommitted(topics, receiver):
    publish(topics, "a")
    receiver.answer, receiver.headers = lambda id: 503, {"retry-after": "3000"}
    deliver(topics, receiver, stopped=lambda: bool(receiver.posts))
    assert not topics.committed(topics.alerts).get(0)


def test_an_outage_longer_than_the_poll_interval_keeps_the_membership(
    topics, receiver, monkeypatch, caplog
):
    monkeypatch.setattr(
        reader, "KafkaPythonReader", partial(reader.KafkaPythonReader, stall_seconds=3)
    )
    ids = [str(number) for number in range(250)]
    publish(topics, ids)
    answers = iter([204, 503])
    receiver.answer, receiver.headers = lambda id: next(answers, 204), {"retry-after": "5"}
    deliver(topics, receiver)
    assert receiver.accepted == ids
    assert "poll timeout has expired" not in caplog.text


def test_a_second_member_gets_its_partitions_during_an_outage(topics, receiver):
    with topics.admin() as admin:
        admin.create_partitions({topics.alerts: 3})
    for partition, ids in enumerate(["ab", "cd", "ef"]):
        publish(topics, ids, partition)
    receiver.answer, receiver.headers = lambda id: 503, {"retry-after": "3000"}
    stop = threading.Event()
    members = [
        threading.Thread(target=deliver, args=[topics, receiver, stop.is_set], daemon=True)
        for _ in range(2)
    ]
    try:
        members[0].start()
        wait_for(lambda: receiver.posts)
        receiver.answer = lambda id: 204
        members[1].start()
        wait_for(lambda: set(receiver.accepted) == set("abcdef"))
    finally:
        stop.set()
        for member in members:
            member.join()


def test_rejected_alerts_are_kept_listed_and_delivered_again(topics, receiver, cli):
    values = publish(topics, "abcd", from_a_later_version=1)
    receiver.answer = lambda id: 422 if id in "ad" else 204
    deliver(topics, receiver)
    assert receiver.accepted == ["b", "c"]
    assert topics.committed(topics.alerts)[0] == 4
    assert kept(topics, "another-group") == []
    command = ["alerts", "--rejected", "--json", *topics.flags()]
    assert [json.loads(line)["alert_id"] for line in cli(*command).stdout.splitlines()] == list(
        "ad"
    )
    receiver.answer = lambda id: 422 if id == "a" else 204
    cli(*command, "--webhook", receiver.url, "--group", topics.group, status=1)
    assert receiver.posts[-1].body == values[3]
    assert kept(topics) == ["a"]


@pytest.mark.parametrize("status", [307, 400, 401, 404])
def test_a_receiver_that_rejects_everything_drains_nothing(topics, receiver, status):
    publish(topics, "abcdef")
    receiver.answer, receiver.headers = lambda id: status, {"location": "/elsewhere"}
    with pytest.raises(FraudstreamError, match=f"HTTP {status}") as failure:
        deliver(topics, receiver, max_rejections=4 if status == 400 else 100)
    assert "hunter" not in str(failure.value)
    assert len(receiver.posts) == {400: 4, 404: 6}.get(status, 1)
    assert kept(topics) == [] and not topics.committed(topics.alerts).get(0)


def test_a_secret_that_becomes_wrong_drains_nothing(topics, receiver):
    publish(topics, "abcdefg")
    receiver.answer = lambda id: 204 if id == "a" else 400
    with pytest.raises(FraudstreamError, match="rejected the last 5 alerts"):
        deliver(topics, receiver, max_rejections=5, live=True)
    assert kept(topics) == [] and topics.committed(topics.alerts)[0] == 1


def test_each_url_has_its_own_group_whatever_its_password():
    urls = "http://u:a@127.0.0.1/x", "http://u:b@127.0.0.1/x", "http://127.0.0.1/x?y"
    first, second, third = (Webhook(url).default_group for url in urls)
    assert first == second != third


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("127.0.0.1/hunter2", None),
        ("http://user:hunter2/@127.0.0.1", None),
        ("http://127.0.0.1", "hunter2!"),
        ("http://127.0.0.1", ""),
    ],
)
def test_a_malformed_url_or_secret_is_refused_and_not_shown(url, secret):
    with pytest.raises(UsageError) as failure:
        Webhook(url, secret)
    assert "hunter" not in str(failure.value)
