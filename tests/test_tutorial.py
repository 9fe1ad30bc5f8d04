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


def test_the_tutorials_commands_lead_from_a_csv_to_its_alerts(cli, topics, tmp_path):
    table = payments(4000)
    assert ",".join(table.columns) == blocks("csv")[0].splitlines()[0]
    table.to_csv(tmp_path / "payments.csv", index=False)
    variables = {f"FRAUDSTREAM_{name.upper()}": str(v) for name, v in topics.options.items()}
    place = {
        "cwd": tmp_path,
        "env": os.environ | variables | {"FRAUDSTREAM_SCORE_GROUP": topics.group},
    }
    commands = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    *_, shown = (cli(*shlex.split(command)[1:], **place).stdout for command in commands)

    offline = pd.read_csv(tmp_path / "scores.csv").query("alert == 1")
    assert len(offline) > 20
    assert sorted(re.findall(r"\bp\d+\b", shown)) == sorted(offline.id)

    topics.send([blocks("json")[0].encode()])
    assert "1 scored" in cli(*shlex.split(commands[-2])[1:], **place).stderr
