"""Sends payments as a user's own producer might: with no key, with repeats, and chargebacks by id.

It waits for each message to arrive, so that the feed stays in time order while brokers fail.
"""

import argparse
import json
import signal
import threading
from random import Random

import pandas as pd
from confluent_kafka import Producer

REPEATED_SHARE = 0.05
LABEL_DELAY_ROWS = 50
"""A chargeback follows its payment by this many rows, which is well within the label delay."""


def main():
    stop = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    parser = argparse.ArgumentParser()
    for name in ("data", "--bootstrap", "--topic", "--outcomes-topic", "--rate"):
        parser.add_argument(name)
    options, _ = parser.parse_known_args()
    table = pd.read_parquet(options.data)
    table["id"] = (table.index + 1).astype(str)
    frauds = table.pop("fraud").tolist()
    values = table.to_json(orient="records", lines=True, date_format="iso").splitlines()
    producer = Producer(
        {
            "bootstrap.servers": options.bootstrap,
            "enable.idempotence": True,
            "linger.ms": 0,
            "sticky.partitioning.linger.ms": 0,
            "topic.metadata.refresh.interval.ms": 2000,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 0,
        }
    )

    def send(topic, value):
        producer.produce(topic, value)
        assert producer.flush(280) == 0

    random, sent = Random(0), 0
    while sent < len(values) and not stop.wait(1 / float(options.rate)):
        send(options.topic, values[sent])
        sent += 1
        if sent > LABEL_DELAY_ROWS and frauds[sent - LABEL_DELAY_ROWS - 1]:
            send(options.outcomes_topic, json.dumps({"id": sent - LABEL_DELAY_ROWS, "label": 1}))
        if sent > 100 and random.random() < REPEATED_SHARE:
            send(options.topic, values[sent - random.randrange(10, 100)])
    print(json.dumps({"sent": sent}))


if __name__ == "__main__":
    main()
