"""Who runs, and how each is started."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.environments import kafka_streams, python_peer, released_path

ONCE, AT_LEAST_ONCE, NONE = "exactly once", "at least once", "none"


@dataclass(frozen=True)
class Contender:
    key: str
    name: str
    guarantee: str
    command: Callable[[], list]
    """Builds the contender's environment if it must."""
    wire_format: str = "json"
    warm_up_rows: int = 2000
    """What it does for so many rows counts as start-up."""
    share: float = 1
    """A slow contender gets only the first part of the rows."""
    scraped: bool = False
    """It is given a `--metrics-port`, which is read once a second."""


def fraudstream(*arguments):
    return lambda: [sys.executable, "-m", "fraudstream_console", *arguments]


def released(*arguments):
    """Version 0.1.0, with today's libraries. `-P` keeps the working directory off its path."""
    command = [sys.executable, "-P", "-m", "fraudstream_console", *arguments]
    return lambda: ["env", f"PYTHONPATH={released_path()}", *command]


def ours(key, name, *options, **details):
    return Contender(key, name, ONCE, fraudstream("score", *options), **details)


def stripped():
    return [sys.executable, "-P", Path(__file__).with_name("stripped_scorer.py"), "score"]


def peer(key, name, guarantee, environment, script, share=1):
    return Contender(key, name, guarantee, partial(python_peer, environment, script), share=share)


SCORE = ours("ours", "fraudstream score")
REPLAY = Contender(
    "replay", "fraudstream replay", "idempotent writes", fraudstream("replay", "--speed", "max")
)
PREDICT = Contender("predict", "fraudstream predict", "", fraudstream("predict"))

SCORERS = [
    SCORE,
    ours("ours-metrics", "fraudstream score, metrics scraped", scraped=True),
    Contender("ours-stripped", "fraudstream score, stripped", ONCE, stripped),
    ours("ours-avro", "fraudstream score, Avro", wire_format="avro"),
    ours(
        "ours-kafka-python", "fraudstream score, kafka-python", "--client=kafka-python", share=0.25
    ),
    peer("bare", "bare loop", NONE, "bare", "bare_loop.py"),
    peer("bytewax-source", "Bytewax, source by hand", NONE, "bytewax", "bytewax_own_source.py"),
    peer("bytewax", "Bytewax, tuned", NONE, "bytewax", "bytewax_tuned.py"),
    peer("pathway", "Pathway, tuned", NONE, "pathway", "pathway_tuned.py"),
    peer("quix", "Quix Streams, tuned", ONCE, "quix", "quix_tuned.py"),
    Contender(
        "kafka-streams", "Kafka Streams", ONCE, kafka_streams, warm_up_rows=60_000, share=0.1
    ),
    peer(
        "quix-docs",
        "Quix Streams, as documented",
        AT_LEAST_ONCE,
        "quix",
        "quix_documented.py",
        0.05,
    ),
    peer("plain", "plain kafka-python loop", NONE, "plain", "plain_loop.py", 0.05),
]
REPLAYERS = [
    REPLAY,
    peer(
        "pandas",
        "pandas + kafka-python row loop",
        "idempotent writes",
        "plain",
        "pandas_replay.py",
        0.05,
    ),
]
HISTORY_SHARE = 0.3
WITH_OUTCOMES = ours(
    "ours-outcomes", "fraudstream score, cards, terminals and outcomes", share=HISTORY_SHARE
)
STATEFUL = [
    ours("ours-history", "fraudstream score, cards", share=HISTORY_SHARE),
    peer(
        "quix-history",
        "Quix Streams, tuned, cards",
        ONCE,
        "quix",
        "quix_history.py",
        HISTORY_SHARE,
    ),
    WITH_OUTCOMES,
]
RELEASE_SHARE = 2.1
RELEASED = Contender(
    "released", "version 0.1.0, full outcomes", ONCE, released("score"), share=RELEASE_SHARE
)
WITH_CHARGEBACKS = ours("ours-chargebacks", "fraudstream score, chargebacks", share=RELEASE_SHARE)
AGAINST_RELEASE = [
    RELEASED,
    ours("ours-full", "fraudstream score, full outcomes", share=RELEASE_SHARE),
    WITH_CHARGEBACKS,
]
CONTENDERS = [*SCORERS, *STATEFUL, *REPLAYERS, PREDICT]
# Those that read through their framework's own Kafka source.
TUNED = ["bytewax", "pathway", "quix"]
COMMITTING_ON_A_TIMER = ["quix", "kafka-streams"]
