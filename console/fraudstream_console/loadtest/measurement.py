"""A step's figures, from what was sent, seen and sampled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fraudstream_console.loadtest.generator import SentStep
from fraudstream_console.loadtest.monitor import ProgressSample
from fraudstream_console.loadtest.plan import SAMPLES_NEEDED
from fraudstream_producer.pacing import Seconds

MIN_RATE_SHARE = 0.9
NEVER_LATE_MS, ALWAYS_LATE_MS = 10, 100
UNACKNOWLEDGED_SECONDS = 1


def percentiles(milliseconds: Seconds) -> dict[str, float | None]:
    """`None` for each that has too few samples.

    >>> percentiles(np.arange(1.0, 101))
    {'p50': 50.0, 'p99': None, 'p99.9': None, 'max': 100.0}
    """
    return {
        name: round(float(np.percentile(milliseconds, rank, method="inverted_cdf")), 2)
        if len(milliseconds) >= SAMPLES_NEEDED.get(name, 1)
        else None
        for name, rank in (("p50", 50), ("p99", 99), ("p99.9", 99.9), ("max", 100))
    }


@dataclass(frozen=True)
class Measurement:
    offered_rate: float | None
    """`None` for a backlog, which also has no latency."""
    rate: float
    seconds: float
    alert_share: float
    due: Seconds
    latencies_ms: Seconds
    max_lag: int
    cpu_cores: float | None
    memory_mb: float | None
    generator_cpu_cores: float
    generator_delay_ms: float | None
    generator_limited: bool

    @property
    def latency_ms(self) -> dict[str, float | None]:
        return percentiles(self.latencies_ms)

    @property
    def kept_up(self) -> bool:
        return self.offered_rate is None or self.rate >= MIN_RATE_SHARE * self.offered_rate

    def holds(self, max_p99: float) -> bool:
        p99 = self.latency_ms["p99"]
        return self.kept_up and p99 is not None and p99 <= max_p99

    def figures(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if np.ndim(value) == 0}
        return plain | {"latency_ms": self.latency_ms, "samples": len(self.latencies_ms)}


def measure_paced(
    sent_step: SentStep, arrivals: Sequence[tuple[int, float]], samples: Sequence[ProgressSample]
) -> Measurement:
    """Latency is measured from when a message was due (not sent) to its first alert."""
    step, first_seen = sent_step.step, dict(reversed(arrivals))
    alerting = sent_step.alerting[sent_step.alerting >= sent_step.numbers.start + step.warm_up]
    seen = np.array([first_seen.get(number, np.nan) for number in alerting.tolist()])
    due = sent_step.due(alerting)[~np.isnan(seen)]
    latencies = 1000 * (seen[~np.isnan(seen)] - due)
    delay = 1000 * float(np.percentile(sent_step.delays, 99)) if len(sent_step.delays) else None
    tail = float(np.percentile(latencies, 99)) if len(latencies) else 0
    start, end = sent_step.window
    return Measurement(
        offered_rate=step.rate,
        alert_share=len(alerting) / step.measured,
        due=due,
        latencies_ms=latencies,
        generator_delay_ms=None if delay is None else round(delay, 2),
        generator_limited=delay is None
        or delay > min(max(NEVER_LATE_MS, tail / 2), ALWAYS_LATE_MS)
        or sent_step.finished > end + UNACKNOWLEDGED_SECONDS,
        **_work(samples, start, end),
    )


def measure_drain(
    sent_step: SentStep, samples: Sequence[ProgressSample], joined: float
) -> Measurement:
    """From when the first scorer had partitions, or had committed, to the last commit."""
    before = [sample.time for sample in samples if sample.committed <= sent_step.numbers.start]
    ended = next(sample.time for sample in samples if sample.committed == samples[-1].committed)
    start = min(joined, before[-1])
    return Measurement(
        offered_rate=None,
        alert_share=len(sent_step.alerting) / len(sent_step.numbers),
        due=np.empty(0),
        latencies_ms=np.empty(0),
        generator_delay_ms=None,
        generator_limited=False,
        **_work(samples, start, ended if ended > start else samples[-1].time),
    )


def _work(samples: Sequence[ProgressSample], start: float, end: float) -> dict[str, Any]:
    times, sent, committed, cpu, memory, own_cpu = np.array(samples).T
    during = slice(max(0, int(times.searchsorted(start)) - 1), int(times.searchsorted(end)) + 1)

    def growth(counter: Seconds) -> float:
        before, after = np.interp([start, end], times, counter)
        return float(after - before) / (end - start)

    peak = float(memory[during].max())
    return {
        "rate": round(growth(committed), 1),
        "seconds": round(end - start, 3),
        "max_lag": int((sent - committed)[during].max()),
        "cpu_cores": round(growth(cpu), 3) if peak else None,
        "memory_mb": round(peak / 1e6, 1) if peak else None,
        "generator_cpu_cores": round(growth(own_cpu), 3),
    }
