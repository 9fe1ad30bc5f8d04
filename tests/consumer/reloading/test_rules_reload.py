"""Rules in a running scorer, on a real Kafka."""

import json
import threading
from contextlib import contextmanager

import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream_consumer.reloading import file_watcher
from fraudstream_consumer.reloading.rules_watcher import RulesWatcher
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from tests.consumer.test_operating import port, scrape  # noqa: F401
from tests.consumer.test_workers import workers_of
from tests.rule_feed import CARDS, feed, messages, onnx, rule, trained, write_rules
from tests.topics import FRAUD, GENUINE, message, wait_for

TESTING = rule("testing", "window_count(card, '2m') >= 3")


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(file_watcher, "CHECK_SECONDS", 0.05)


@contextmanager
def scoring(topics, rules, model=None):
    stop, model = threading.Event(), model or OnnxModel.load()
    scorer = Scorer(topics.settings(), model, ScoreOptions(topics.group), None, RulesWatcher(rules))
    thread = threading.Thread(target=scorer.run, args=[stop])
    thread.start()
    try:
        yield scorer
    finally:
        stop.set()
        thread.join()


def send(topics, scorer, values):
    before = scorer.status().totals.transactions
    topics.send(values)
    wait_for(lambda: scorer.status().totals.transactions == before + len(values))


def change(scorer, folder, *parts, **lists):
    """Rewrite the rules, and return why they were refused, if they were."""
    before = wait_for(lambda: scorer.status().rules)
    write_rules(folder, *parts, **lists)
    (after,) = wait_for(lambda: scorer.status().rules - before)
    return after.refused


def payments(*times, card=CARDS[0], **more):
    return [message(GENUINE, id=f"t{at}", Time=at, card=card, **more) for at in times]


def test_rules_and_lists_change_while_scoring_and_wrong_ones_do_not(topics, tmp_path):
    listed = rule("listed", "in_list(card, 'stolen')")
    with scoring(topics, write_rules(tmp_path, listed, stolen=[])) as scorer:
        send(topics, scorer, payments(*range(30)))
        before = scorer.status().rules
        (tmp_path / "stolen.txt").write_text("4111 1111 1111 1111\n")
        wait_for(lambda: scorer.status().rules != before)
        send(topics, scorer, payments(30))
        assert "line 3" in change(scorer, tmp_path, rule("broken", "Amount >"))
        refusal = change(scorer, tmp_path, rule("typo", "crad = 1"))
        assert "line 3: The rule 'typo'" in refusal
        assert "Did you mean 'card'?" in refusal
        send(topics, scorer, payments(31))
        assert change(scorer, tmp_path, rule("friend", "id = 'known'", "allow")) is None
        send(topics, scorer, [*payments(32), message(FRAUD, id="known"), message(FRAUD, id="x")])
        assert scorer.status().totals.rule_counts["overridden", "friend", "allow", False] == 1
    alerts = {alert["transaction_id"]: alert for alert in topics.read_json(topics.alerts)}
    assert {id: alert["action"] for id, alert in alerts.items()} == {
        "t30": "block",
        "t31": "block",
        "x": "review",
    }
    fired = {"name": "listed", "action": "block", "values": {"card": "****1111"}}
    assert alerts["t30"]["rules"] == [fired]
    assert alerts["t30"]["rules_version"] == alerts["t31"]["rules_version"]
    assert alerts["t30"]["rules_version"] != alerts["x"]["rules_version"]


def test_a_window_rule_starts_beside_a_model_without_history_and_survives_a_restart(
    topics, tmp_path
):
    rules = write_rules(tmp_path, "")
    with scoring(topics, rules) as scorer:
        send(topics, scorer, payments(1, 2, 3))
        assert change(scorer, tmp_path, TESTING) is None
        send(topics, scorer, payments(10, 11, 12, 13, 500, 501))
        assert scorer.status().totals.rule_counts["warming_up", "testing", "block", False] == 4
    with scoring(topics, rules) as scorer:
        send(topics, scorer, payments(502))
        # While the rule is off, nothing is kept. So its window must begin again.
        assert change(scorer, tmp_path, "") is None
        send(topics, scorer, payments(503))
        assert change(scorer, tmp_path, TESTING) is None
        send(topics, scorer, payments(504, 505, 506, 900, 901, 902))
    assert topics.alerted_ids() == ["t502", "t902"]


def test_a_new_window_is_filled_from_the_history_of_the_model(topics, tmp_path):
    frame, devices = feed(300), rule("devices", "window_distinct(device, card, '1h') >= 1")
    with scoring(topics, write_rules(tmp_path, ""), onnx(True, threshold=1.0)) as scorer:
        send(topics, scorer, messages(frame[:280]))
        assert change(scorer, tmp_path, TESTING, devices) is None
        send(topics, scorer, messages(frame[280:]))
        counts = scorer.status().totals.rule_counts
    rules = write_rules(tmp_path, TESTING)
    expected = trained(True).predict(frame, rules=rules, threshold=1.0)[280:].query("alert == 1")
    assert topics.alerted_ids() == sorted(expected.id) != []
    # The model's history has no devices.
    assert counts["warming_up", "devices", "block", False] == 20


def test_a_batch_run_fails_if_no_message_has_a_rules_field(topics, cli, tmp_path):
    topics.send(payments(*range(25)))
    rules = write_rules(tmp_path, rule("typo", "crad = 1"))
    flags = ["--rules", rules, "--group", topics.group, "--until-caught-up", *topics.flags()]
    assert "the rule typo reads the field crad" in cli("score", *flags, status=1).stderr


def test_a_restarted_worker_gets_the_last_accepted_rules(topics, spawn, port, tmp_path):  # noqa: F811
    rules = write_rules(tmp_path, rule("listed", "in_list(card, 'stolen')"), stolen=CARDS[:1])
    flags = ["--rules", rules, "--metrics-port", port, "--group", topics.group, *topics.flags()]
    supervisor, matches = spawn("score", "--workers=2", *flags), ("block", "false", "listed")
    topics.send(payments(*range(30)))
    wait_for(lambda: scrape(port).get(("rule_matches_total", *matches)) == 30)
    wait_for(lambda: scrape(port).get(("feed_problem", "rule-share")) and scrape(port)["healthy",])
    (tmp_path / "stolen.txt").unlink()
    wait_for(lambda: scrape(port)["rules_refused",])

    old = workers_of(supervisor)
    for worker in old:
        worker.kill()
    wait_for(lambda: not any(worker.is_running() for worker in old))
    topics.send(payments(30))
    wait_for(lambda: scrape(port).get(("rule_matches_total", *matches)) == 31)
    assert scrape(port)["rules_refused",] == 1
    supervisor.terminate()
    published = [json.dumps(topics.read_json(t)) for t in (topics.alerts, topics.statistics)]
    assert CARDS[0] not in "".join([*supervisor.communicate(), *published])
