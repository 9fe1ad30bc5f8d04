"""The header's states, and working with the list of alerts, in Chromium on a real Kafka."""

import re
import socket
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from fraudstream_dashboard.web.server import serving
from tests.dashboard.browser import alert, outcome
from tests.dashboard.test_page import send
from tests.topics import FRAUD, GENUINE, message


@contextmanager
def scoring(topics, **options):
    stop = threading.Event()
    scorer = Scorer(topics.settings(), OnnxModel.load(None), ScoreOptions(topics.group, **options))
    thread = threading.Thread(target=scorer.run, args=[stop])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_the_header_is_green_only_while_a_live_scorer_scores(page, topics):
    state, notices = page.locator("#state"), page.locator("#notices")
    with serving(topics.settings(), "127.0.0.1", 0) as address:
        page.goto(address)
        with scoring(topics):
            expect(state).to_have_text("No transactions yet")
            expect(notices).to_contain_text(f"replay FILE --bootstrap {topics.bootstrap} --topic")
            expect(page.locator("#groups")).to_contain_text(socket.gethostname())
            topics.send([b"{"] * 3)
            expect(state).to_have_text("Messages refused")
            topics.send([message(FRAUD, id="1"), *[message(GENUINE)] * 9])
            expect(page.locator("#state.good")).to_have_text("Live")
        expect(page.locator("#groups")).to_have_text("No scorer is running.")
        with scoring(topics, shadow=True):
            expect(notices).to_contain_text("Only a challenger is running")
            expect(page.locator("#state.warn")).to_have_text("No live scorer")
            expect(page.locator("#letters")).to_contain_text("Refused by a challenger")
            expect(page.locator("#quality")).to_contain_text(
                "Both alerted on 1, only the live model on 0"
            )
        expect(page.locator("#legend b")).to_have_text(["Live"])


def test_an_alert_has_a_link_and_keeps_its_place_and_the_focus(page, topics):
    ours, title, dialog = (
        topics.transactions,
        page.locator("#detail-title"),
        page.locator("#detail"),
    )
    links = page.locator("#alerts .link")
    send(topics, topics.alerts, alert("first", ours))
    with serving(topics.settings(), "127.0.0.1", 0) as address:
        page.goto(address)
        expect(page.locator("#alerts")).to_contain_text(re.compile(r"202\d-\d\d-\d\d [\d:]+ UTC"))
        links.hover()
        send(topics, topics.alerts, alert("second", ours))
        expect(page.locator("#alerts-new")).to_have_text("Show 1 new")
        page.mouse.down()
        page.mouse.up()
        expect(title).to_have_text("Transaction first")
        send(topics, topics.outcomes, outcome("first", 1))
        expect(dialog.locator(".pill")).to_have_text("fraud")

        page.reload()
        expect(title).to_have_text("Transaction first")
        page.go_back()
        expect(dialog).to_be_hidden()
        page.go_forward()
        expect(dialog).to_be_visible()
        page.click("#close")

        second = links.filter(has_text="second")
        second.press("Enter")
        expect(title).to_have_text("Transaction second")
        send(topics, topics.alerts, alert("third", ours))
        expect(page.locator("#found")).to_contain_text("3 alerts")
        page.keyboard.press("Escape")
        expect(second).to_be_focused()
        expect(page).not_to_have_url(re.compile("alert="))
