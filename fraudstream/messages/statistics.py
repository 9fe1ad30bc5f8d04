"""What a scorer saw between two commits. It is committed with the offsets, so the counts add up."""

from typing import Literal

import msgspec

from fraudstream.monitoring.drift import DriftSample

HEARTBEAT_SECONDS = 5
"""An idle scorer reports this often, and a busy one attaches a drift sample this often."""

SCORE_EDGES = (1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9)
LATENCY_EDGES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 15, 60, 300, 3600)
"""Bin `i` holds what lies above edge `i - 1` and up to edge `i`; a last bin holds the rest."""


class ModelInUse(msgspec.Struct, frozen=True):
    name: str
    version: str
    threshold: float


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
    filtered: int = 0
    """Other events, which the mapping's filter skipped."""
    feed_problems: dict[str, str] = {}
    """How the feed fails to match the model now: a sentence for each check that fails, by name."""


encode_statistics = msgspec.json.Encoder().encode
decode_statistics = msgspec.json.Decoder(Statistics).decode
