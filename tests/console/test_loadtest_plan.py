"""What a load test refuses, what it sends when, and what it makes of the outcome."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.errors import UsageError
from fraudstream_console.cli import fraudstream
from fraudstream_console.loadtest.audit import Audit
from fraudstream_console.loadtest.generator import LoadGenerator, SentStep
from fraudstream_console.loadtest.measurement import measure_paced
from fraudstream_console.loadtest.monitor import ProgressSample
from fraudstream_console.loadtest.plan import SEARCH_PRECISION, Caps, LoadPlan, Step, next_rate
from fraudstream_console.loadtest.pool import MessagePool
from fraudstream_console.loadtest.result import LoadTestResult
from tests.topics import FRAUD, GENUINE

PLAN = LoadPlan("fixed", (1000,), 1, 1, None, None, Caps(1e6, 1e3, 600), None, None)
POOL = MessagePool("run", None, [(b"quiet ", b"")], [(b"alert ", b"")], 0.01)
CLEAN = Audit.of(10, 10, 0, [1], [1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--rate 200001", "200,001 a second is over --cap-rate 200000"),
        ("--steps 10,2000 --cap-rate 1000", "over --cap-rate 1000"),
        ("--backlog 10000 --cap-mb 1", "MB is over --cap-mb 1"),
        ("--steps 10,20 --cap-seconds 23", "24 s is over --cap-seconds 23"),
        ("--rate 10 --max-p99 100", "needs 1,000 alerts a step"),
        ("--rate 10 --backlog 10", "give one mode"),
        ("--find-max", "give --max-p99"),
        ("--backlog 10 --max-p99 10", "measures no latency"),
        ("--workers 7", "cannot share 6 partitions"),
        ("--topic transactions --alerts-topic b", "a default name"),
        ("--topic a --alerts-topic fraud-alerts", "a default name"),
        ("--topic a --alerts-topic desk", "the value of FRAUDSTREAM_ALERTS_TOPIC"),
        ("--topic a", "both --topic and --alerts-topic"),
        ("--group theirs", "both --topic and --alerts-topic"),
        ("--topic a --alerts-topic b", "give --bootstrap"),
    ],
)
def test_a_wrong_call_is_refused_before_any_connection(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAUDSTREAM_ALERTS_TOPIC", "desk")
    monkeypatch.setattr("fraudstream_console.loadtest.target.TargetOptions.open", None)
    rows = tmp_path / "rows.csv"
    table = (FRAUD, FRAUD.values(), GENUINE.values())
    rows.write_text("\n".join(",".join(map(str, row)) for row in table))
    with pytest.raises(UsageError, match=cause):
        fraudstream.main(["loadtest", str(rows), *arguments.split()], standalone_mode=False)


@given(start=st.integers(1, 10**5), limit=st.integers(1, 10**6))
def test_the_search_ends_close_under_the_limit_and_within_the_cap(start, limit):
    held, rate, cap = {}, start, 200_000
    while rate is not None:
        held[rate] = rate <= limit
        rate = next_rate(held, cap)
    found = max(rate for rate in held if held[rate])
    assert min(limit, cap) <= found * SEARCH_PRECISION + 1
    assert max(held) <= cap and len(held) < 25


@pytest.mark.parametrize(
    ("measured", "alerts"), [(500, 20), (1000, 1000), (100_000, 10_000), (10**7, 20_000)]
)
def test_alerts_are_added_only_for_a_percentile_that_they_can_give(measured, alerts):
    assert PLAN.alerts(Step(1000, measured), own_share=0.002) == alerts


class SlowWriter:
    def __init__(self, stall):
        self.stall, self.values, self.times = stall, [], []

    def send(self, keys, values):
        self.times += [time.monotonic()] * len(values)
        time.sleep(0 if self.values else self.stall)
        self.values += values

    def flush(self):
        pass


def measured(sending, seen_at):
    """With scorers that keep up."""
    start, step = sending.started, sending.step
    samples = [
        ProgressSample(start + at, *[int(at * step.rate)] * 2, 0, 0, 0) for at in (0, step.seconds)
    ]
    return measure_paced(sending, list(zip(sending.alerting, seen_at, strict=True)), samples)


def test_a_stalled_generator_keeps_its_schedule_and_is_named_as_the_limit():
    writer = SlowWriter(stall=0.4)
    sending = LoadGenerator(writer, POOL, lambda: None).send(Step(2000, 1200), 1000, math.inf)
    assert [int(value[6:]) for value in writer.values] == list(range(1200))
    assert [n for n, value in enumerate(writer.values) if b"alert" in value] == [*sending.alerting]
    assert (writer.times >= sending.due(np.arange(1200))).all()

    step = measured(sending, np.array(writer.times)[sending.alerting])
    assert step.latency_ms["p99"] > 350
    assert "the generator" in LoadTestResult(PLAN, [step], CLEAN, [], 0.01, [], None).notes()[0]


def test_a_generator_that_overruns_stops_at_the_cap_on_seconds():
    writer = SlowWriter(stall=0.3)
    sending = LoadGenerator(writer, POOL, lambda: None).send(Step(50_000, 5000), 1000, 0.2)
    assert len(writer.values) == len(sending.numbers) < 5000
    assert sending.alerting.max() < len(writer.values)


def step_with(rate, milliseconds):
    """A second of warm-up whose alerts take a minute, then one whose alerts take as given."""
    numbers = np.arange(2 * rate)
    sending = SentStep(Step(rate, 2 * rate, rate), range(2 * rate), numbers, 0, 2, np.zeros(9))
    return measured(sending, sending.due(numbers) + np.repeat([60, milliseconds / 1000], rate))


def test_warm_up_is_left_out():
    step = step_with(1000, 7)
    assert step.latency_ms == {"p50": 7, "p99": 7, "p99.9": None, "max": 7}
    assert step.rate == 1000 and not step.generator_limited


@pytest.mark.parametrize(
    ("bounds", "failure"),
    [
        ({"max_p99": 90, "min_rate": 2000}, None),
        ({"max_p99": 50}, "p99 is 80.0 ms at 2,000 a second"),
        ({"min_rate": 2001}, "under --min-rate 2,001"),
        ({"mode": "find-max", "max_p99": 50}, None),
        ({"mode": "find-max", "max_p99": 50, "min_rate": 1500}, "1,000.0 a second is under"),
        ({"mode": "find-max", "max_p99": 5}, "no rate that was tried"),
    ],
)
def test_the_bounds_decide_whether_it_passes(bounds, failure):
    steps = [step_with(1000, 10), step_with(2000, 80)]
    failures = LoadTestResult(replace(PLAN, **bounds), steps, CLEAN, [], 0.01, [], None).failures()
    assert [failure in each for each in failures] == ([True] if failure else [])


def test_a_test_that_was_cut_short_fails():
    assert LoadTestResult(PLAN, [step_with(1000, 1)], CLEAN, [], 0.01, [], "why").failures() == [
        "why"
    ]


def test_the_audit_counts_what_was_not_scored_and_what_should_not_alert():
    assert Audit.of(sent=10, committed=9, dead_letters=2, expected=[1], seen=[1, 5]).faults() == [
        "transactions not scored: 3",
        "dead letters: 2",
        "alerts that the model should not raise: 1",
    ]
