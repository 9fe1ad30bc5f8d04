"""What a scorer saw between two commits. It is committed with the offsets, so the counts add up."""

import hashlib
from typing import Literal

import msgspec

from fraudstream.batch.card_numbers import id_holds_card, mask_id
from fraudstream.batch.schema import TEXT_LIMIT
from fraudstream.messages.rules import RuleCounts, RulesInUse
from fraudstream.monitoring.drift import DriftSample

HEARTBEAT_SECONDS = 5
"""An idle scorer reports this often, and a busy one attaches a drift sample this often."""

MAX_RUNS = 32
"""A report describes at most this many runs."""

SCORE_EDGES = (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)
LATENCY_EDGES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 15, 60, 300, 3600)
"""Bin `i` holds what lies above edge `i - 1` and up to edge `i`; a last bin holds the rest."""


class ModelInUse(msgspec.Struct, frozen=True):
    name: str
    version: str
    threshold: float


class ScoredRun(msgspec.Struct, omit_defaults=True):
    """The transactions of one run that were scored. Times are the transactions' own, in seconds."""

    run: str
    """As an alert shows it. It is empty for the live feed."""
    times: tuple[float, float] | None = None
    """The earliest and the latest, if the model has a time column."""
    left_out_until: float | None = None
    """Rows up to this time are no fair test: the model learnt from them, or lacked history."""
    learnt_ids: list[int] = []
    """The `hash_of_id` of the other rows that the model learnt from."""

    def leave_out_until(self, time: float | None) -> None:
        if time is not None and (self.left_out_until is None or time > self.left_out_until):
            self.left_out_until = time

    def add(self, other: "ScoredRun") -> None:
        ends = [*(self.times or ()), *(other.times or ())]
        self.times = (min(ends), max(ends)) if ends else None
        self.leave_out_until(other.left_out_until)
        self.learnt_ids += other.learnt_ids


def shown_run(run: str | None) -> str:
    """A transaction has no run if its run is missing or empty."""
    return mask_id(run[:TEXT_LIMIT]) if run else ""


def hash_of_id(id: str) -> int:
    """A hash that is the same in every process. It is 0 for a card number, which it would leak."""
    if id_holds_card(id):
        return 0
    text = id[:TEXT_LIMIT].encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())


class Statistics(msgspec.Struct, frozen=True):
    format_version: Literal[1]
    at: float
    """Seconds since the epoch, by the scorer's clock."""
    topic: str
    group: str
    scorer: str
    shadow: bool
    model: ModelInUse
    refused_model: str | None
    """Why the current model file is not in use, if it was refused."""
    transactions: int
    alerts: int
    dead_letters: dict[str, int]
    """The count for each cause."""
    lag: dict[int, int]
    """For each partition that the scorer owns."""
    scores: list[int]
    """The count in each bin of `SCORE_EDGES`."""
    latencies: list[int]
    """Counts of the time from Kafka timestamp to decision, by `LATENCY_EDGES`. They are sampled."""
    sighting: DriftSample | None
    """The drift sample since the last report that had one. A crash loses the unreported part."""
    latency_sum: float = 0
    alerts_topic: str | None = None
    repeats: int = 0
    """How many of the transactions had been sent before. Only a scorer with history knows."""
    incomplete: int = 0
    """How many of the transactions were scored while their windows were still filling."""
    held_back: int = 0
    """How many of those did not alert, only because their threshold was higher than usual."""
    filtered: int = 0
    """Other events, which the mapping's filter skipped."""
    feed_problems: dict[str, str] = {}
    """How the feed fails to match the model now: a sentence for each check that fails, by name."""
    host: str | None = None
    process: int | None = None
    stopped: bool = False
    """The scorer was asked to stop, or has finished, and this is its last report."""
    max_latency: float | None = None
    """The highest of the sampled latencies."""
    label_delay: float | None = None
    """Seconds after which the model takes a transaction without an outcome to be genuine."""
    runs: list[ScoredRun] | None = None
    """What was scored. Version 0.1.0 does not say."""
    offsets: dict[int, tuple[int, int]] = {}
    """For each partition, the first offset that was read, and the offset after the last."""
    first_sent_at: float | None = None
    """The earliest Kafka timestamp, in seconds, among the sampled messages."""
    rules_version: str | None = None
    rules: RulesInUse | None = None
    """It is sent when it changes, and with each heartbeat."""
    rule_counts: list[RuleCounts] = []
    """Only of the rules that matched, or that were warming up."""
    missing_rule_fields: dict[str, int] = {}
    """For each field that only rules read, the transactions without a readable value."""


encode_statistics = msgspec.json.Encoder().encode
decode_statistics = msgspec.json.Decoder(Statistics).decode
