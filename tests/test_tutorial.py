import json
import os
import re
import shlex
from pathlib import Path

import pandas as pd

from tests.cards import payments

PAGE = (Path(__file__).parents[1] / "docs" / "getting-started.md").read_text()
TUTORIAL = PAGE.split("## From your own CSV to alerts")[1]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TUTORIAL, re.DOTALL)


def test_the_tutorial_leads_from_a_csv_to_live_alerts(cli, topics, tmp_path, monkeypatch):
    table = payments(5000)
    past, live = table[:4000], table[4000:]
    assert ",".join(table.columns) == blocks("csv")[0].splitlines()[0]
    past.to_csv(tmp_path / "payments.csv", index=False)
    for name, value in topics.options.items():
        monkeypatch.setenv(f"FRAUDSTREAM_{name.upper()}", str(value))
    monkeypatch.setenv("FRAUDSTREAM_SCORE_GROUP", topics.group)

    def run(command, *more):
        return cli(*shlex.split(command)[1:], *more, cwd=tmp_path, env=os.environ).stdout

    def predicted():
        return pd.read_csv(tmp_path / "scores.csv").query("alert == 1").id

    *commands, go_live = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    *_, shown = map(run, commands)
    assert len(predicted()) > 20
    assert sorted(re.findall(r"\bp\d+\b", shown)) == sorted(predicted())

    go_live = go_live.replace("--group live", f"--group {topics.group}-live --until-caught-up")
    run(go_live)
    (program,), names = blocks("python"), {}
    program = program.replace('"transactions"', repr(topics.transactions))
    exec(program.replace('"transaction-outcomes"', repr(topics.outcomes)), names)
    for row in json.loads(live.to_json(orient="records", date_format="iso")):
        payment_id, is_fraud = row.pop("payment"), row.pop("fraud")
        names["send_payment"]({"id": payment_id} | row)
        if is_fraud:
            names["send_chargeback"](payment_id)
    assert names["producer"].flush(60) == 0
    run(go_live)

    table.to_csv(tmp_path / "payments.csv", index=False)
    run(commands[1])
    expected = predicted()[predicted().isin(live.payment)]
    assert len(expected) > 20
    alerts = topics.read_json(topics.alerts)
    assert sorted(each["transaction_id"] for each in alerts if not each["run"]) == sorted(expected)
