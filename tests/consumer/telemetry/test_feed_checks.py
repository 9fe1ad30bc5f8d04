"""A feed of which much is refused must not look healthy."""

import logging
from collections import Counter
from dataclasses import replace

from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.telemetry.feed_checks import (
    LOG_SECONDS,
    WINDOW_SECONDS,
    FeedMonitor,
    batch_run_problem,
)
from tests.consumer.test_processing import MODEL, NOW, batch
from tests.topics import GENUINE, message

GOOD, BAD = message(GENUINE), message(GENUINE, Amount="twenty")


def observe(monitor, values, now=0):
    polled = replace(batch(values), positions={1: len(values)})
    monitor.observe(polled, MessagePipeline(MODEL).process(polled, NOW), now)
    return list(monitor.problems)


def test_a_few_refusals_or_a_low_share_are_no_problem():
    assert observe(FeedMonitor("t"), [BAD] * 19) == []
    assert observe(FeedMonitor("t"), [BAD, *[GOOD] * 4] * 100) == []


def test_a_feed_that_breaks_after_a_long_good_time_is_noticed():
    busy, quiet = FeedMonitor("t"), FeedMonitor("t")
    for _ in range(30):
        observe(busy, [GOOD] * 1000)
    assert [observe(busy, [BAD] * 1000) for _ in range(3)] == [[], [], ["refused"]]
    observe(quiet, [GOOD] * 5000)
    assert observe(quiet, [BAD] * 100, now=WINDOW_SECONDS + 1) == ["refused"]


def test_a_problem_is_logged_once_a_minute_and_ends_with_good_messages(caplog):
    caplog.set_level(logging.INFO, "fraudstream_consumer.telemetry.feed_checks")
    monitor = FeedMonitor("t")
    for now in (0, 1, LOG_SECONDS):
        observe(monitor, [BAD] * 30, now)
    assert observe(monitor, [], LOG_SECONDS) == ["refused"]
    assert observe(monitor, [GOOD] * 1000, 2 * LOG_SECONDS) == []
    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR", "INFO"]


def test_diverted_messages_are_still_reported():
    monitor = FeedMonitor("t", divert_mismatched=True)
    assert observe(monitor, [b'{"other": 1}'] * 2000) == ["diverted"]


def test_a_batch_run_fails_if_it_ends_with_a_problem_that_the_user_did_not_allow():
    def problem(problems, refusals, divert=False):
        return batch_run_problem(problems, 1000, Counter(refusals), divert_mismatched=divert)

    assert problem({}, {"not-json": 100}) is None
    assert problem({"refused": "why"}, {"not-json": 100}) == "why"
    assert problem({"diverted": "why"}, {"missing-field": 5000}, divert=True) is None
    assert "1,000 of the last 2,000" in problem({}, {"not-json": 1000}, divert=True)
