"""Synthetic payments, ways to send and score them, and what `predict` makes of them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from random import Random

import pandas as pd
from confluent_kafka import Producer

from fraudstream.kafka.kafka_python.cluster import Cluster
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.prediction import predict_file
from fraudstream.tables import Source
from fraudstream_consumer.scorer import ScoreOptions, Scorer
from tests.cards import payments

ROWS = 6000
TABLE = payments(ROWS)
THRESHOLD = 0.01


def predicted(model, table, folder):
    table.to_csv(folder / "in.csv", index=False)
    predict_file(OnnxModel.load(model, THRESHOLD), Source(folder / "in.csv"), folder / "out.csv")
    return pd.read_csv(folder / "out.csv", index_col="id")


def assert_alerts_equal(topics, offline, run=...):
    alerts = [each for each in topics.read_json(topics.alerts) if run in (..., each["run"])]
    due = offline.score[offline.alert == 1]
    assert len(due) > 50
    assert sorted(alert["transaction_id"] for alert in alerts) == sorted(due.index)
    assert max(abs(each["score"] - due[each["transaction_id"]]) for each in alerts) < 1e-6
    return alerts


def messages(table):
    table = table.drop(columns="fraud").rename(columns={"payment": "id"})
    return table.to_json(orient="records", lines=True, date_format="iso").encode().splitlines()


def send_anywhere(topics, values, partitions=3, repeats=0.0):
    """Each message goes to a random partition, and so does each repeat."""
    random, producer = Random(len(values)), Producer({"bootstrap.servers": topics.bootstrap})
    for value in values:
        for _ in range(1 + (random.random() < repeats)):
            producer.produce(topics.transactions, value, partition=random.randrange(partitions))
    assert producer.flush(60) == 0


def send_chargebacks(topics, table):
    with closing(Cluster(topics.settings())) as cluster:
        cluster.ensure_topics(topics.outcomes)
    ids = table.payment[table.fraud == 1]
    topics.send([json.dumps({"id": each, "label": 1}).encode() for each in ids], topics.outcomes)


def new_scorer(topics, model, client="librdkafka", **options):
    loaded = OnnxModel.load(model, THRESHOLD)
    return Scorer(topics.settings(client=client), loaded, ScoreOptions(topics.group, **options))


def catch_up(topics, model, **options):
    scorer = new_scorer(topics, model, until_caught_up=True, **options)
    scorer.run(threading.Event())
    return scorer.status().totals


@contextmanager
def scoring(topics, model, count, **options):
    stop, scorers = threading.Event(), [new_scorer(topics, model, **options) for _ in range(count)]
    with ThreadPoolExecutor(count) as threads:
        runs = [threads.submit(scorer.run, stop) for scorer in scorers]
        try:
            yield scorers
        finally:
            stop.set()
    for run in runs:
        run.result()  # The other scorers would take over from one that failed, and hide it.
