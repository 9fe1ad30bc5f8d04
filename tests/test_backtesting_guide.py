"""Runs the commands of docs/guides/backtesting.md, in their order, beside one scorer."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd

import fraudstream
from tests.conftest import FRAUDSTREAM
from tests.topics import message, wait_for

PAGE = (Path(__file__).parents[1] / "docs" / "guides" / "backtesting.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_an_attack_is_missed_then_blocked_by_a_rule_then_learnt(
    topics, spawn, tmp_path, monkeypatch
):
    for name, value in topics.options.items():
        monkeypatch.setenv(f"FRAUDSTREAM_{name.upper()}", str(value))
    monkeypatch.setenv("FRAUDSTREAM_SCORE_GROUP", topics.group)
    monkeypatch.chdir(tmp_path)
    generate, train, score, march, ask_why, backtest, april, retrain = blocks("sh")
    add_attack, in_python = blocks("python")
    log, sent = tmp_path / "scorer.log", []

    def run(block):
        """The default model is replaced by one that trains faster."""
        block = re.sub(r"fraudstream train \S+", r"\g<0> --model lightgbm", block)
        script = f'set -e; fraudstream() {{ {shlex.join(FRAUDSTREAM)} "$@"; }}\n{block}'
        done = subprocess.run(
            ["bash", "-c", script], capture_output=True, text=True, env=os.environ
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def wait_until(condition):
        wait_for(lambda: scorer.poll() is not None or condition(), 180)
        assert scorer.poll() is None, log.read_text()

    def alerts_after(count):
        sent.append(count)
        wait_until(lambda: sum(topics.committed().values()) >= sum(sent))
        return {each["transaction_id"]: each for each in topics.read_json(topics.alerts)}

    def attack_in(month):
        rows = pd.read_csv(month)
        return set(rows.payment[rows.merchant == "M-0999"]), alerts_after(len(rows))

    run(generate)
    exec(add_attack, {})
    run(train)
    with log.open("w") as file:
        scorer = spawn(*shlex.split(score)[1:], stderr=file)

    run(march)
    attack, alerts = attack_in("march.csv")
    assert len(attack) > 100 and len(attack & alerts.keys()) < len(attack) / 10
    run(ask_why)
    scores = pd.read_csv("scores.csv")
    assert set(scores.id[scores.alert == 1]) == alerts.keys()
    assert set(scores.id[(scores.merchant == "M-0999") & (scores.fraud == 1)]) == attack

    Path("candidate.toml").write_text(*blocks("toml"))
    exec(in_python, names := {})
    assert names["result"].evaluations[1].rules[0].frauds_only_it_caught == len(
        attack - alerts.keys()
    )
    run(backtest)
    wait_until(lambda: "changed from rules version" in log.read_text())
    run(april)
    attack, alerts = attack_in("april.csv")
    assert {alerts[payment]["action"] for payment in attack} == {"block"}

    run(retrain)
    version = fraudstream.load("retrained.onnx").card.version
    wait_until(lambda: re.search(f"changed from .* to .*{version}", log.read_text()))
    payment = {"id": "next", "paid_at": "2025-05-01T00:10:00", "card": "C-0001", "amount": 25}
    topics.send([message(payment, merchant="M-0998", category="gift-cards")])
    alert = alerts_after(1)["next"]
    assert (alert["model"]["version"], alert["action"]) == (version, "review")
