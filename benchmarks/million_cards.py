"""What a million synthetic cards take in a scorer and in Kafka, and how soon a new one recovers."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Consumer, TopicPartition

from benchmarks.backlog import ends_of, with_new_topic
from benchmarks.card_backlog import caught_up, offline_alerts, run, send
from benchmarks.contenders import SCORE
from benchmarks.drain import SILENCE_SECONDS, watched
from benchmarks.pinned import Failed, group_of
from benchmarks.rounds import once_each
from benchmarks.window_store import busy_card_ratio
from fraudstream.features.spec import DAY
from fraudstream_consumer.state.state_topic import topic_name

EACH = 10
"""Transactions of a card, all within the longest window."""
DAYS = 29
FIRST_SECOND = 1_700_000_000
FIRST_CARD = 4_123_456_700_000_001
CARDS_A_MERCHANT = 20
FRAUD_SHARE = 0.005
TRAINING_CARDS = 20_000
ROLES = ["--label=fraud", "--time=time", "--amount=amount", "--entity=card", "--entity=merchant"]
FIRST_ROWS = 2000
LAST_ROWS = 20_000
"""Left for the new scorer, whose alerts on them show that it has the cards' past."""


def million_cards(stand):
    return once_each(stand, [SCORE], lambda contender: measure(with_model(stand), contender))


def transactions(stand, cards):
    """Each card has a usual amount of its own, and a fraud is many times that."""
    random, rows = np.random.default_rng(cards), cards * EACH
    owners, frauds = random.permutation(rows) % cards, random.random(rows) < FRAUD_SHARE
    amounts = random.lognormal(3, 1, cards)[owners] * random.lognormal(3 * frauds, 0.2)
    columns = {
        "card": pa.array(owners + FIRST_CARD).cast(pa.string()),
        "merchant": pa.array(random.integers(1 + cards // CARDS_A_MERCHANT, size=rows)),
        "time": np.linspace(FIRST_SECOND, FIRST_SECOND + DAYS * DAY, rows).round(3),
        "amount": amounts.round(2),
        "fraud": frauds.astype(np.int8),
    }
    path = stand.scratch / f"cards-{cards}.parquet"
    pq.write_table(pa.table(columns), path)
    return path


def with_model(stand):
    out = stand.scratch / "cards.onnx"
    run("train", transactions(stand, TRAINING_CARDS), *ROLES, "--model=logistic", "--out", out)
    return replace(stand, model_file=out)


def measure(stand, contender):
    cards, rows = stand.rows, stand.rows * EACH
    file = transactions(stand, cards)
    alerts = offline_alerts(stand, file, "--label=none")
    settings = with_new_topic(with_new_topic(stand.settings), "outcomes_topic")

    def add(sent, last):
        """Send the rows up to `last`. Gives the alerts of all rows so far."""
        send(
            stand,
            settings,
            file,
            "--label=none",
            f"--start-row={sent + 1}",
            f"--limit={last - sent}",
        )
        return [row for row in alerts if int(row) <= last]

    expected = add(0, FIRST_ROWS)
    with watched(stand, contender, settings) as scorer:
        start = scorer.commits(dict.fromkeys(ends_of(settings), 1), any)
        caught_up(scorer, expected)
        empty = scorer.process.resident()
        expected = add(FIRST_ROWS, rows - LAST_ROWS)
        filled = caught_up(scorer, expected)
        full = scorer.process.resident()
        scorer.process.stop()

    further = {partition: end + 1 for partition, end in ends_of(settings).items()}
    if add(rows - LAST_ROWS, rows) == expected:
        raise Failed("cannot be checked, as none of the last rows alerts")
    with watched(stand, contender, scorer.settings, again=True) as scorer:
        recovery = scorer.commits(further, any)
        recovered = caught_up(scorer, alerts)
        restored = scorer.process.resident()

    written, stored = state_bytes(scorer.settings)
    return {
        "cards": cards,
        "transactions": rows,
        "resident": (full - empty) / rows,
        "resident_recovered": (restored - empty) / rows,
        "megabytes": max(filled.megabytes, recovered.megabytes),
        "stored": stored / rows,
        "written": written / rows,
        "busy_card": busy_card_ratio(),
        "recovery_seconds": recovery.seconds,
        "start_seconds": start.seconds,
    }


def state_bytes(settings):
    """Of keys and values: all that the state topic holds, and what compaction would leave."""
    topic = topic_name(settings.topic, group_of(settings))
    config = {
        "bootstrap.servers": settings.bootstrap,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.queue.backoff.ms": 5,
    }
    written, latest, unread = 0, {}, set(range(settings.partitions))
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
        while unread:
            message = consumer.poll(SILENCE_SECONDS)
            if message is None or (message.error() and message.error().name() != "_PARTITION_EOF"):
                raise Failed(
                    f"has a state topic that cannot be read: {message and message.error()}"
                )
            if message.error():
                unread.discard(message.partition())
                continue
            size = len(message.key()) + len(message)
            written += size
            latest[message.partition(), message.key()] = size if len(message) else 0
    return written, sum(latest.values())
