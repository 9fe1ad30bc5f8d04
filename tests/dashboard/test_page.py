"""`fraudstream dashboard` on a real Kafka, and its page in Chromium."""

import json
import socket
import threading
from contextlib import closing

import pytest
from playwright.sync_api import expect

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream_console.broker import local_broker
from fraudstream_console.broker.ports import free_port
from fraudstream_dashboard.reading import following
from fraudstream_dashboard.web.server import serving
from tests.dashboard.browser import alert, ask, get, outcome, report
from tests.topics import FRAUD, GENUINE, Topics, message, wait_for

MARKUP = '<img src=x onerror="document.title=1"><b>7</b>'


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def start(spawn, port):
    def dashboard(*flags):
        process = spawn("dashboard", "--port", port, *flags)
        assert f"http://127.0.0.1:{port}/" in process.stderr.readline()
        return process

    return dashboard


def send(topics, topic, *values):
    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topic)
    topics.send(values, topic)


def test_the_page_shows_a_real_scorer_and_comes_to_the_same_after_a_restart(
    page, port, start, topics, cli
):
    dashboard = start(*topics.flags())
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#state")).to_have_text("No scorer yet")
    expect(page.locator("#alerts")).to_have_text("No alert yet.")

    labels = {MARKUP: 1, "false-alarm": 0, "missed": 1}
    send(topics, topics.outcomes, *[outcome(*each) for each in labels.items()], b"junk")
    expect(page.locator("#quality")).to_contain_text("2 frauds that this model has not scored")
    frauds = [message(FRAUD, id=id, run="r") for id in (MARKUP, "false-alarm", "open")]
    topics.send([*frauds, *[message(GENUINE)] * 600, b"{"])
    cli("score", "--until-caught-up", "--group", topics.group, *topics.flags())

    def check():
        for text in ("1 of 2 alerts", "1 of 2 frauds", "of 20.00", "603 in the last hour"):
            expect(page.locator("#tiles")).to_contain_text(text)
        expect(page.locator("#letters td")).to_contain_text(["not-json", "1"])
        expect(page.locator("#drift")).to_contain_text("inputs moved")
        expect(page.locator("#notices")).to_contain_text("1 unreadable message")
        expect(page.locator("#alerts tbody tr")).to_have_count(3)
        expect(page.locator("#state.warn")).to_have_text("No live scorer")

    check()
    expect(page.locator("#rate .scatterlayer .trace")).to_have_count(1)
    expect(page.locator("#scores .barlayer .trace")).to_have_count(1)

    page.fill("#search", "nothing like it")
    expect(page.locator("#alerts")).to_have_text("No alert matches.")
    page.fill("#search", "<IMG")
    expect(page.locator("#alerts .link")).to_have_text([MARKUP])
    page.click("#alerts .link")
    expect(page.locator("#detail-title")).to_have_text(f"Transaction {MARKUP}")
    (sent,) = (a for a in topics.read_json(topics.alerts) if a["transaction_id"] == MARKUP)
    expect(page.locator("#detail td b")).to_have_text([r["input"] for r in sent["reasons"]])
    expect(page.locator("#detail")).to_contain_text(f"{sent['reasons'][0]['typical']:.6g}")
    assert (page.title(), page.locator("main img, dialog img").count()) == ("fraudstream", 0)
    page.keyboard.press("Escape")
    page.fill("#search", "")

    dashboard.terminate()
    assert dashboard.wait() == 0
    expect(page.locator("#state")).to_have_text("Dashboard unreachable")
    start(*topics.flags())
    page.reload()
    check()


def test_a_late_challenger_dead_scorers_and_wide_alerts_on_a_phone(page, port, start, topics):
    ours = topics.transactions
    send(topics, topics.statistics, report(ours, ago=7200, group=topics.group, scorer=MARKUP))
    send(topics, topics.outcomes, outcome("1", 1), outcome("2", 1))
    send(topics, topics.alerts, alert("1", ours))
    start(*topics.flags())
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#state")).to_have_text("Scorers silent")
    expect(page.locator("#groups")).to_contain_text(f"silent for 2 h{MARKUP}")
    for lag in (5, 10):
        topics.send([message(GENUINE)] * 5)
        expect(page.locator("#notices")).to_contain_text(f"Its lag is {lag}.")

    inputs = {"shop": MARKUP, "age": None, "abroad": True} | {f"C{i}": i for i in range(397)}
    reasons = [{"input": name, "value": inputs[name], "contribution": 1} for name in inputs][:2]
    wide = alert("2", ours, transaction=inputs, reasons=reasons)
    send(topics, topics.settings().for_shadow().alerts_topic, alert("1", ours), wide)
    send(topics, topics.statistics, report(ours, group="rival", shadow=True))
    expect(page.locator("#quality tr", has_text="Recall")).to_have_text("Recall50.0%100.0%")
    expect(page.locator("#legend b")).to_have_text(["Live", "Challenger"])
    page.select_option("#role", "challenger")
    expect(page.locator("#alerts td small").first).to_have_text("made-up")
    page.locator("#alerts .link", has_text="2").click()
    expect(page.locator("#detail td:nth-child(2)")).to_have_text([MARKUP, "missing"])
    values = page.locator("#detail dl").last.locator("dd")
    expect(values).to_have_count(400)
    page.fill("#detail input", "ABROAD")
    expect(values).to_have_text(["true"])
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    with closing(open_writer(topics.settings(), ours)) as writer:
        writer.send([b"k"] * 20_000, [b"waiting"] * 20_000)
        writer.flush()
    send(topics, topics.statistics, report(ours, group="rival", shadow=True))
    expect(page.locator("#notices")).to_contain_text("Group rival has 20,010 messages to score")


def test_the_page_says_when_kafka_is_unreachable_and_recovers(page, port, name, monkeypatch):
    monkeypatch.setattr(following, "UNREACHABLE_SECONDS", 3)
    kafka_port = free_port(port)
    topics = Topics(f"127.0.0.1:{kafka_port}", name)
    with serving(topics.settings(), "127.0.0.1", port) as address:
        page.goto(address)
        expect(page.locator("#notices")).to_contain_text(
            f"cannot reach Kafka at {topics.bootstrap}"
        )
        with local_broker(kafka_port) as broker:
            expect(page.locator("#state")).to_have_text("No scorer yet")
            with closing(Cluster(topics.settings())) as cluster:
                assert cluster.topics() == []
            send(topics, topics.statistics, report(topics.transactions))
            expect(page.locator("#tiles")).to_contain_text("100 in the last hour")
            broker.stop()
            expect(page.locator("#state")).to_have_text("Kafka is unreachable")
            expect(page.locator("#groups")).to_contain_text("not known")
            broker.start()
            send(topics, topics.statistics, report(topics.transactions, transactions=11))
            expect(page.locator("#tiles")).to_contain_text("111 in the last hour")
            expect(page.locator("#notices")).not_to_contain_text("Kafka is unreachable")
        expect(page.locator("#state")).to_have_text("Kafka is unreachable")
        expect(page.locator("#notices")).not_to_contain_text("Error")
        with local_broker(kafka_port):
            send(topics, topics.statistics, *[report(topics.transactions, transactions=1)] * 7)
            expect(page.locator("#tiles small").first).to_have_text("7 in the last hour")


def test_a_failure_to_connect_leaves_no_thread_behind(name, monkeypatch):
    monkeypatch.setattr("fraudstream.kafka.kafka_python.connection.CONNECT_SECONDS", 0.2)
    before = set(threading.enumerate())
    with socket.socket() as closed, pytest.raises(FraudstreamError, match="cannot reach"):
        closed.bind(("127.0.0.1", 0))
        Cluster(Topics(f"127.0.0.1:{closed.getsockname()[1]}", name).settings())
    wait_for(lambda: set(threading.enumerate()) <= before)  # A thread takes a moment to end.


def test_a_topic_that_is_made_anew_replaces_the_old_one(port, topics):
    def known():
        return ask(port, "overview")["quality"]["outcomes"]

    send(topics, topics.outcomes, outcome("1", 0), outcome("2", 0))
    with serving(topics.settings(client="kafka-python"), "127.0.0.1", port):
        wait_for(lambda: known() == 2)
        with closing(Cluster(topics.settings())) as cluster:
            cluster.delete_topic(topics.outcomes)
        wait_for(lambda: not ask(port, "overview")["readers"]["outcomes"]["exists"])
        send(topics, topics.outcomes, outcome("3", 0))
        wait_for(lambda: known() == 1)


def test_only_local_and_allowed_names_are_answered(port, topics):
    with serving(topics.settings(), "127.0.0.1", port, ["proxy.example"]):
        for host in (f"localhost:{port}", f"[::1]:{port}", "proxy.example"):
            status, headers, _ = get(port, "/", Host=host)
            assert status == 200
            assert "default-src 'none'" in headers["Content-Security-Policy"]
            assert "unsafe" not in headers["Content-Security-Policy"]
        for host in ("rebound.example", "localhost.rebound.example"):
            assert get(port, "/api/alerts", Host=host)[0] == 400
        assert get(port, "/api/overview?span=7")[0] == 400
        assert get(port, "/api/alert?key=none")[0] == 404


def test_a_port_in_use_is_one_line(cli, topics):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("dashboard", "--port", taken.getsockname()[1], *topics.flags(), status=1)
    (line,) = result.stderr.splitlines()
    assert "already in use" in line


def test_the_demos_page_agrees_with_its_summary(spawn):
    demo = spawn("demo", "--seconds", 1, "--json", "--stay")
    offer = next(line for line in demo.stderr if "the dashboard is at" in line)
    port = int(offer.rpartition(":")[2].strip("/\n"))
    summary = json.loads(demo.stdout.readline())
    expected = {key: summary[key] for key in ("transactions", "frauds_caught", "false_alerts")}
    wait_for(lambda: ask(port, "overview")["quality"]["live"].items() >= expected.items())
    assert any("stays up" in line for line in demo.stderr)
    demo.terminate()
    assert demo.wait() == 0


def test_a_feed_that_stops_matching_has_a_notice_until_it_recovers(
    page, port, start, topics, spawn
):
    start(*topics.flags())
    spawn("score", *topics.flags(group=topics.group))
    page.goto(f"http://127.0.0.1:{port}/")
    topics.send([b"junk"] * 30)
    expect(page.locator("#state.bad")).to_have_text("Messages refused")
    topics.send([message(GENUINE)] * 1000)
    expect(page.locator("#state.good")).to_have_text("Live")
    problems = {"absent-field:merchant": f"the field {MARKUP} is missing"}
    topics.send([report(topics.transactions, feed_problems=problems)], topics.statistics)
    expect(page.locator("#state.bad")).to_have_text("Field missing")
    expect(page.locator("#notices")).to_contain_text(f"the field {MARKUP} is missing")


def test_windows_that_are_filling_have_a_notice_until_they_are_full(page, port, start, topics):
    filling = report(topics.transactions, incomplete=100, held_back=3)
    send(topics, topics.statistics, filling, filling, report(topics.transactions, transactions=0))
    start(*topics.flags())
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#state.info")).to_have_text("Warming up")
    expect(page.locator("#notices")).to_contain_text("held back 6 alerts")
    send(topics, topics.statistics, report(topics.transactions))
    expect(page.locator("#state.good")).to_have_text("Live")
