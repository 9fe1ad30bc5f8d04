"""Holds what is on the topics against `predict`, with a plain `read_committed` consumer."""

import json
from collections import Counter
from contextlib import suppress

from tests.chaos.workload import BAND
from tests.topics import wait_for


def audit(lane, sent):
    """Counts of what was checked, and what is wrong."""
    topics, expected = lane.topics, lane.workload.expected(sent)
    threshold = lane.workload.threshold
    records = topics.read(topics.transactions)
    junk = [(each.partition, each.offset) for each in records if each.value == b"junk"]
    rows = [json.loads(each.value)["id"] for each in records if each.value != b"junk"]
    alerts = topics.read_json(topics.alerts)
    letters = [
        (int(headers["source-partition"]), int(headers["source-offset"]))
        for headers in (dict(each.headers) for each in topics.read(topics.dead_letters))
    ]
    with suppress(AssertionError):
        wait_for(lambda: len(lane.seen) >= len(alerts), 30)

    # Where the models disagree, it depends on which of them was in use.
    certain = [each for each, by in expected.items() if all(p.must_alert for p in by.values())]
    raised = {
        alert["transaction_id"]
        for alert in alerts
        if alert["score"] >= alert["threshold"] >= threshold
    }
    due = raised.union(certain)
    reports = topics.read_json(topics.statistics)
    ends = {each.partition: each.offset + 1 for each in records}
    committed = {partition: at for partition, at in topics.committed().items() if at}
    problems = [
        *lane.problems,
        *differences("rows", expected, set(rows) if lane.workload.has_history else rows),
        *differences("alerts", due, (alert["transaction_id"] for alert in alerts)),
        *differences("live alerts", due, (alert["transaction_id"] for alert in lane.seen)),
        *differences("dead letters", junk, letters),
        *differences("committed offsets", ends.items(), committed.items()),
    ]
    for alert in alerts:
        predicted = expected.get(alert["transaction_id"], {}).get(alert["model"]["version"])
        if predicted is None or abs(alert["score"] - predicted.score) > BAND:
            problems.append(f"the score of {alert['transaction_id']} differs from predict's")
            break
    reported = [sum(report[name] for report in reports) for name in ("transactions", "alerts")]
    if reported != [len(rows), len(alerts)]:
        problems.append(f"the statistics add up to {reported}")
    if sum(report["repeats"] for report in reports) != len(rows) - len(set(rows)):
        problems.append("the statistics do not count each repeat once")
    if len({alert["model"]["version"] for alert in alerts}) < 2:
        problems.append("the model never changed")
    if "Traceback" in lane.said():
        problems.append("a command printed a traceback")
    return {"rows": len(rows), "alerts": len(alerts), "dead letters": len(letters)}, problems


def differences(what, expected, found):
    expected, found = Counter(iter(expected)), Counter(iter(found))
    for fate, wrong in (("lost", expected - found), ("doubled or unexpected", found - expected)):
        if wrong:
            yield f"{wrong.total()} {what} {fate}, such as {next(iter(wrong))}"
