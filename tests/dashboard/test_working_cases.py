"""Working the review queue on a real Kafka: in Chromium, and with two dashboards."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from playwright.sync_api import expect

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.messages.case import Verdict, encode_event
from fraudstream_console.broker.ports import free_port
from fraudstream_dashboard.cases import writing
from fraudstream_dashboard.web.access import Proxy
from fraudstream_dashboard.web.server import serving
from tests.dashboard.browser import alert, ask, get
from tests.dashboard.test_page import send
from tests.topics import wait_for

CARD = "4111111111111111"
PROXY = ["fraud.example.com"], Proxy.of("X-User", [], ["fraud.example.com"])


def post(port, action, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        headers = {"Content-Type": "application/json"} | headers
        connection.request("POST", "/api/case-action", json.dumps(action), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def on_card(topics, id, token, **more):
    card = {"entities": {"card": "****1111"}, "entity_tokens": {"card": token}}
    return alert(id, topics.transactions, run=None, alert_id=id, **card | more)


def is_ready(port, open_cases):
    view = json.loads(get(port, "/api/cases", **{"X-User": "a"})[2])
    return view["read_only"] is None and view["counts"]["open"] == open_cases


def labels(topics):
    outcomes = sorted(topics.read_json(topics.outcomes), key=lambda each: each["known_at"])
    return [(each["id"], each["label"]) for each in outcomes]


def test_an_analyst_works_the_queue_by_keyboard_and_by_mouse(page, topics):
    rule = {"name": "far away", "action": "block", "values": {"km": 900.0}}
    recent = [{"id": id, "time": time, "amount": 3.0} for time, id in enumerate(["passed", "b1"])]
    send(topics, topics.alerts, on_card(topics, "a1", "a", amount=900.0))
    send(topics, topics.alerts, on_card(topics, "b1", "b", recent_transactions=recent))
    send(topics, topics.alerts, on_card(topics, "b2", "b", time=2.0, action="block", rules=[rule]))
    send(topics, topics.alerts, alert("****1111-9f2c", topics.transactions))
    facts, keys = page.locator("#case-facts"), page.keyboard
    with serving(topics.settings(), "127.0.0.1", 0) as address:
        page.goto(address)
        page.click("nav >> text=Cases")
        expect(page.locator("#queue .link")).to_have_count(3)
        expect(page.locator("#analyst")).to_contain_text("@")
        keys.press("n")
        expect(page.locator("#transactions")).to_contain_text("Rule far away (block) km = 900")
        expect(page.locator("#timeline i")).to_have_count(3)
        keys.type("tfg")
        expect(facts).to_contain_text("all decided")
        keys.type(f"c<b>card {CARD}</b>")
        keys.press("Control+Enter")
        expect(page.locator("#history p")).to_have_text("<b>card ****1111</b>")
        page.click("[data-id=passed] >> text=Fraud")
        keys.press("n")
        expect(facts).to_contain_text("810.00")

        page.hover("#transactions")
        send(topics, topics.alerts, on_card(topics, "a2", "a", time=2.0))
        expect(page.locator("#transactions-new")).to_be_visible()
        keys.press("Shift+G")
        expect(facts).to_contain_text("2, 1 without a verdict")
        page.hover("#case-title")
        page.click("[data-id=a2] >> text=Genuine")
        page.click("text=Close and next")
        expect(page.locator("#transactions")).to_contain_text("cannot become an outcome")
        keys.press("Shift+F")
        keys.press("n")
        expect(page.locator("#queue")).to_have_text("No case is open.")

        page.select_option("#list", "closed")
        page.fill("#search", "b1")
        expect(page.locator("#queue .link")).to_have_count(1)
        page.click("#queue .link")
        page.click("[data-id=b1] >> text=Fraud")
        expect(facts).to_contain_text("Closed, with 3 frauds")
        page.reload()
        expect(page.locator("#history li")).to_have_count(7)
        wait_for(lambda: len(labels(topics)) == 6)
    assert [each for each in labels(topics) if each[0][0] != "a"] == [
        *[("b2", 1), ("b1", 0), ("passed", 1), ("b1", 1)]
    ]
    assert not any(
        CARD.encode() in each.value for each in topics.read(f"{topics.transactions}-cases")
    )


def test_two_dashboards_agree_and_cases_outlast_them_and_the_alerts(topics, monkeypatch):
    send(topics, topics.alerts, on_card(topics, "1", "x"), on_card(topics, "2", "y"))
    settings, ports = topics.settings(), [free_port(), free_port()]

    def mark(label):
        action = {"type": "verdict", "case": "1", "revision": 0, "transactions": ["1"]}
        return post(ports[label], action | {"label": label}, **{"X-User": f"user {label}"})[0]

    with (
        serving(settings, "127.0.0.1", ports[0], *PROXY),
        serving(settings, "127.0.0.1", ports[1], *PROXY),
        ThreadPoolExecutor() as pool,
    ):
        wait_for(lambda: all(is_ready(port, 2) for port in ports))
        note, user = {"type": "note", "case": "2", "revision": 0, "text": "x"}, {"X-User": "a"}
        assert post(ports[0], note)[0] == 403
        assert post(ports[0], note, Origin="http://localhost:1", **user)[0] == 403
        assert post(ports[0], note, **user | {"Content-Type": "text/plain"})[0] == 415
        assert post(ports[0], note | {"text": "x" * 2001}, **user)[0] == 400

        statuses = list(pool.map(mark, (0, 1)))
        assert sorted(statuses) == [200, 409]
        winner = statuses.index(200)
        assert wait_for(lambda: labels(topics)) == [("1", winner)]
        wait_for(
            lambda: (
                ask(ports[0], "case", case="1")["transactions"][0]["unpublished_seconds"] is None
            )
        )

    # A dashboard recorded this verdict, and stopped before it published the outcome.
    left = Verdict(
        at=time.time(), case="2", analyst="a", revision=0, transactions=["2"], label=1, known_at=9
    )
    topics.send([encode_event(left)], f"{topics.transactions}-cases")
    monkeypatch.setattr(writing, "ABANDONED_SECONDS", 1)
    with closing(Cluster(settings)) as cluster:
        cluster.delete_topic(topics.alerts)
    with serving(settings, "127.0.0.1", port := free_port()):
        wait_for(lambda: is_ready(port, 2) and ("2", 1) in labels(topics))
        case = ask(port, "case", case="1")
        assert (case["analyst"], case["frauds"]) == (f"user {winner}", winner)
        send(topics, topics.alerts, on_card(topics, "3", "z"))
        wait_for(lambda: is_ready(port, 3))
