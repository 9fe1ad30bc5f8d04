"""Wrote the files in release-0.1.0/, from synthetic data, with the code of commit bf39a88.

Those files stand for what users have stored, so never write them again with later code. This script
records how they were made. It needs a running broker and a Python that has that commit installed:

    python -m tests.compatibility.write_release_files RELEASED_PYTHON BOOTSTRAP FOLDER
"""

import json
import lzma
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
from kafka import TopicPartition
from kafka.admin import ConfigResource

from tests.compatibility.records import Topics, save_records

ALERT_ON_ALL = "--threshold=1e-12"
ROLES = ["--label=fraud", "--time=paid_at", "--amount=amount", "--id=payment"]
FOLLOWING_ROWS = 250
"""Of each run, this many rows come after the stored state."""

WRITE_FEATURES = """
import sys
from pathlib import Path

import pandas as pd

from fraudstream.history.batches import Outcomes, Transactions
from fraudstream.history.ledger import Ledger
from fraudstream.model import Model

spec = Model.load(Path("history.onnx")).card.history
table = pd.read_csv(sys.argv[1], keep_default_na=False, parse_dates=["paid_at"])
times = (table.paid_at - pd.Timestamp(0)).dt.total_seconds().to_numpy()
runs, amounts, labels = [None] * len(table), table.amount.to_numpy(), table.fraud.to_numpy() == 1
ids, entities = list(table.payment), [list(table[name]) for name in spec.entities]
ledger = Ledger(spec, stored=False)
ledger.learn(Outcomes(runs, ids, entities, times, labels, times + spec.label_delay, amounts))
matrix = ledger.features(Transactions(0 * table.index.to_numpy(), runs, entities, times, amounts))
pd.DataFrame(matrix, columns=spec.names).assign(id=ids).to_parquet("features.parquet")
"""


def plain_table(rows):
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(rows, 4)).round(4), columns=["a", "b", "c", "d"])
    table["payment"] = [f"p{row}" for row in range(rows)]
    table["paid_at"] = np.arange(rows) * 7.0
    table["amount"] = random.lognormal(3.5, 1, rows).round(2)
    table["fraud"] = (table.a - table.b + random.normal(size=rows) > 2.5).astype(int)
    return table


def categorical_table(rows):
    """It has categories, booleans, a calendar time, and gaps in every kind of column."""
    random = np.random.default_rng(2)
    seconds = np.sort(random.choice(60 * 86_400, rows, replace=False))
    table = pd.DataFrame(
        {
            "payment": [f"p{row}" for row in range(rows)],
            "paid_at": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
            "amount": random.lognormal(3.5, 1, rows).round(2),
            "channel": random.choice(["shop", "web", "phone", None], rows),
            "city": random.choice(["Zürich", "Lyon", "São Paulo", "Oslo", "東京"], rows),
            "card_present": random.choice([True, False], rows),
            "verified": random.choice([True, False, None], rows),
            "distance": np.where(random.random(rows) < 0.2, np.nan, random.gamma(2, 9, rows)),
        }
    ).round({"distance": 1})
    signs = [
        table.amount > 80,
        table.channel.isna() | (table.channel == "web"),
        table.city == "Zürich",
        ~table.card_present,
        table.verified.isna(),
        table.distance.isna() | (table.distance > 40),
        table.paid_at.dt.hour < 6,
        table.paid_at.dt.dayofweek > 4,
    ]
    table["fraud"] = (np.sum(signs, axis=0) + random.normal(0, 0.7, rows) > 4.2).astype(int)
    return table


def history_table(rows, days, seed):
    """Every seed gives the same cards, terminals and last day, so runs that mix score wrongly."""
    random = np.random.default_rng(seed)
    seconds = np.sort(random.choice(days * 86_400, rows, replace=False)) - days * 86_400
    cards = (random.random(rows) ** 2 * 90).astype(int)
    terminals = random.integers(25, size=rows)
    is_new = (np.arange(rows) >= rows - FOLLOWING_ROWS) & (random.random(rows) < 0.08)
    cards, terminals = np.where(is_new, 90 + cards % 5, cards), np.where(is_new, 25, terminals)
    period = seconds // (9 * 86_400)
    stolen = ((period * 5 + cards) % 17 == 0) & (random.random(rows) < 0.6)
    skimmed = ((period * 7 + terminals) % 19 == 0) & (random.random(rows) < 0.8)
    usual = np.random.default_rng(0).lognormal(3.5, 0.8, 95)[cards]
    return pd.DataFrame(
        {
            "payment": [f"p{row}" for row in range(rows)],
            "paid_at": pd.Timestamp("2024-06-01") + pd.to_timedelta(seconds, "s"),
            "card": [f"C{card}" for card in cards],
            "terminal": np.where(random.random(rows) < 0.02, None, [f"T{n}" for n in terminals]),
            "amount": (usual * random.uniform(0.5, 1.5, rows) * np.where(stolen, 3, 1)).round(2),
            "fraud": (stolen | skimmed | (random.random(rows) < 0.02)).astype(int),
        }
    )


class Release:
    def __init__(self, python, bootstrap, out, work):
        self.python, self.bootstrap, self.out, self.work = python, bootstrap, out, work

    def run(self, *arguments):
        command = [self.python, "-m", "fraudstream_console", *map(str, arguments)]
        subprocess.run(command, cwd=self.work, check=True)

    def new_topics(self):
        return Topics(self.bootstrap, f"release-{uuid.uuid4().hex[:8]}")

    def replay(self, topics, data, model, *options):
        options = [f"--model={model}.onnx", "--speed=max", "--partitions=3", *options]
        self.run("replay", f"{data}.csv", *options, *topics.flags)

    def score(self, topics, model, *options):
        options = [f"--model={model}.onnx", f"--group={topics.group}", *options]
        self.run("score", "--until-caught-up", *options, *topics.flags)

    def features(self, data, run):
        """The exact history features of a table's rows. An alert shows them rounded."""
        subprocess.run(
            [self.python, "-c", WRITE_FEATURES, f"{data}.csv"], cwd=self.work, check=True
        )
        return pd.read_parquet(self.work / "features.parquet").assign(run=run)

    def save_json(self, name, content):
        (self.out / name).write_text(json.dumps(content, indent=2, sort_keys=True) + "\n")

    def write_model(self, name, training, scored, *options):
        """Store a model, a table for it, and the scores that it gives on that table."""
        training.to_csv(self.work / "training.csv", index=False)
        self.run("train", "training.csv", *ROLES, *options, f"--out={name}.onnx")
        scored.to_csv(self.work / f"{name}.csv", index=False)
        self.run("predict", f"{name}.csv", f"--model={name}.onnx", f"--out={name}-scores.csv")
        for file in (f"{name}.onnx", f"{name}.csv", f"{name}-scores.csv"):
            (self.out / f"{file}.xz").write_bytes(lzma.compress((self.work / file).read_bytes()))

    def write_messages(self):
        """Store messages of every kind. The dead letter is one that the plain model refused."""
        topics, wrong_model = self.new_topics(), self.new_topics()
        options = ["categorical", "categorical", "--limit=20", "--label-delay=1h"]
        self.replay(topics, *options, "--run=json")
        self.replay(topics, *options, "--run=avro", "--format=avro")
        self.score(topics, "categorical", ALERT_ON_ALL)
        self.replay(wrong_model, "categorical", "categorical", "--limit=1", "--run=refused")
        self.score(wrong_model, "plain", "--divert-mismatched")
        kinds = ("schemas", "transactions", "alerts", "outcomes", "statistics")
        records = [record for kind in kinds for record in topics.read(kind)]
        save_records(records + wrong_model.read("dead-letter"), self.out / "messages.parquet")
        return topics

    def write_state(self, named_run):
        """Store a group's state, the messages that follow it, and what the release made of them."""
        topics = self.new_topics()
        named_run.to_csv(self.work / "named.csv", index=False)
        live_rows = len(pd.read_csv(self.work / "history.csv")) - FOLLOWING_ROWS
        named_rows = len(named_run) - FOLLOWING_ROWS
        # Scoring in two steps leaves records that later ones replace or delete.
        self.replay(topics, "history", "history", "--run=", "--limit=1000")
        self.score(topics, "history", "--threshold=1")
        rest = ["--start-row=1001", f"--limit={live_rows - 1000}"]
        self.replay(topics, "history", "history", "--run=", *rest)
        self.replay(topics, "named", "history", "--run=trial", f"--limit={named_rows}")
        self.score(topics, "history", "--threshold=1")
        outcomes = topics.read("outcomes")
        save_records(topics.read("state") + outcomes, self.out / "state.parquet")
        with topics.consumer(group_id=topics.group) as consumer:
            partitions = [TopicPartition(topics.names["transactions"], n) for n in range(3)]
            self.save_json("committed-offsets.json", list(map(consumer.committed, partitions)))

        earlier = {record["value"] for record in outcomes + topics.read("transactions")}
        self.replay(topics, "history", "history", "--run=", f"--start-row={live_rows + 1}")
        self.replay(topics, "named", "history", "--run=trial", f"--start-row={named_rows + 1}")
        records = topics.read("outcomes") + topics.read("transactions")
        following = [record for record in records if record["value"] not in earlier]
        save_records(following, self.out / "following-messages.parquet")

        self.score(topics, "history", ALERT_ON_ALL)
        alerts = [json.loads(record["value"]) for record in topics.read("alerts")]
        assert len(alerts) == 2 * FOLLOWING_ROWS
        scores = pd.DataFrame(
            {"run": alert["run"] or "", "id": alert["transaction_id"], "score": alert["score"]}
            for alert in alerts
        )
        features = pd.concat(
            [self.features("history", run=""), self.features("named", run="trial")]
        )
        table = scores.merge(features).sort_values(["run", "id"])
        table.to_parquet(self.out / "following-features.parquet", compression="zstd", index=False)
        return topics

    def write_topic_settings(self, with_messages, with_state):
        """Store the partition count and the settings with which the release created each topic."""
        settings = {}
        for topic in with_state.names:
            topics = with_messages if topic == "schemas" else with_state
            name = topics.names[topic]
            with topics.admin() as admin, topics.consumer() as consumer:
                configs = admin.describe_configs([ConfigResource("TOPIC", name)])["topic"][name]
                settings[topic] = {
                    "num_partitions": len(consumer.partitions_for_topic(name)),
                    "configs": {
                        key: config["value"]
                        for key, config in configs.items()
                        if config["config_source"] == "DYNAMIC_TOPIC_CONFIG"
                    },
                }
        self.save_json("topics.json", settings)


def main(python, bootstrap, folder):
    Path(folder).mkdir()
    with tempfile.TemporaryDirectory() as work:
        release = Release(python, bootstrap, Path(folder), Path(work))
        plain, categorical = plain_table(3000), categorical_table(3000)
        release.write_model("plain", plain, plain.tail(200), "--model=champion")
        scored = categorical.tail(200).copy()
        scored.loc[scored.index[::7], "city"] = "Lima"  # Training never saw this category.
        release.write_model("categorical", categorical, scored, "--model=lightgbm")
        history = history_table(5000, days=150, seed=3)
        entities = ["--entity=card", "--entity=terminal", "--label-delay=2d"]
        release.write_model("history", history, history, "--model=lightgbm", *entities)
        with_messages = release.write_messages()
        with_state = release.write_state(history_table(1400, days=40, seed=4))
        release.write_topic_settings(with_messages, with_state)


if __name__ == "__main__":
    main(*sys.argv[1:])
