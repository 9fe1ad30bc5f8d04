"""From a scorer's alert to an analyst's verdict, and back into the scorer, on a real Kafka."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fraudstream
from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.messages.run import replay_headers
from fraudstream.model.scoring import OnnxModel
from fraudstream_console.broker.ports import free_port
from fraudstream_dashboard.web.server import serving
from tests.consumer.reloading.test_rules_reload import scoring
from tests.dashboard.browser import ask
from tests.dashboard.test_working_cases import post
from tests.rule_feed import CARDS, START, feed, messages, rule, write_rules
from tests.topics import wait_for

PAST = feed(200, seconds=60 * 86_400).assign(amount=5.0, lat=0.0)
RULES = (
    rule("large", "amount > 5000"),
    rule("probe", "amount = 1 and known_frauds(card, '1d') >= 0"),
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It has history. In these tests it scores low, so only the rules raise alerts."""
    frame, random = feed(600, 1, pd.Timestamp("2023-01-01"), 90 * 86_400), np.random.default_rng(0)
    frame = frame[["payment", "paid_at", "card", "fraud"]].assign(
        lat=random.normal(2 * frame.fraud), amount=random.uniform(1, 9000, len(frame))
    )
    roles = {"label": "fraud", "time": "paid_at", "amount": "amount", "id": "payment"}
    path = tmp_path_factory.mktemp("model") / "model.onnx"
    fraudstream.train(frame, entities=["card"], model="logistic", **roles).save(path)
    return path


def payment(id, minute, amount):
    time = START + pd.Timedelta(days=60, minutes=minute)
    return PAST.tail(1).assign(payment=id, paid_at=time, card=CARDS[0], amount=amount)


@pytest.mark.parametrize("run", ["live", "replay", "own field"])
def test_a_verdict_and_its_correction_reach_the_features_live_quality_and_export(
    cli, topics, tmp_path, model, run
):
    headers = replay_headers(run) if run == "replay" else []

    def send(*frames):
        frame = pd.concat(frames)
        frame = frame if run == "live" else frame.assign(run=run)
        topics.send(messages(frame), headers=headers)
        last = frame.payment.iloc[-1]
        return wait_for(
            lambda: [a for a in topics.read_json(topics.alerts) if a["transaction_id"] == last]
        )[0]

    def known_frauds_after(label, ids, minute):
        before = len(topics.read(topics.outcomes))
        action = {"type": "verdict", "case": key, "transactions": ids, "label": label}
        assert post(port, action | {"revision": ask(port, "case", case=key)["revision"]})[0] == 200
        wait_for(lambda: len(topics.read(topics.outcomes)) == before + len(ids))
        (probe,) = send(payment(f"probe{minute}", minute, 1.0))["rules"]
        return next(value for name, value in probe["values"].items() if "known_frauds" in name)

    with closing(Cluster(topics.create().settings())) as cluster:
        cluster.ensure_topics(topics.outcomes)
    with (
        scoring(topics, write_rules(tmp_path, *RULES), OnnxModel.load(model, 0.999999)),
        serving(topics.settings(), "127.0.0.1", port := free_port()),
    ):
        alert = send(PAST, payment("passed", 1, 2.0), payment("large", 2, 9000.0))
        recent = [(each["id"], each["amount"]) for each in alert["recent_transactions"]]
        earlier = [(id, 5.0) for id in PAST.payment[PAST.card == CARDS[0]].tail(9)]
        assert recent == [*earlier, ("passed", 2.0), ("large", 9000.0)]
        (case,) = wait_for(lambda: ask(port, "cases", search="large")["cases"])
        wait_for(lambda: ask(port, "cases")["read_only"] is None)
        assert (case["title"], case["token"]) == ("card ****1111", alert["entity_tokens"]["card"])
        key = case["key"]

        assert known_frauds_after(1, ["large", "passed"], minute=3) == 2
        wait_for(lambda: ask(port, "overview")["quality"]["live"]["recall"] == 0.5)
        assert known_frauds_after(0, ["passed"], minute=4) == 1
        wait_for(lambda: ask(port, "overview")["quality"]["live"]["recall"] == 1)

    cli("export", "--model", model, "--out", out := tmp_path / "export.csv", *topics.flags())
    labels = pd.read_csv(out, index_col="payment").fraud
    assert labels[["large", "passed", "probe3"]].fillna(-1).tolist() == [1, 0, -1]
