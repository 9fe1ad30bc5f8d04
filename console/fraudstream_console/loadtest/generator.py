"""Sends each message when it is due, without waiting for the earlier ones (open loop)."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fraudstream.kafka.interface import Writer
from fraudstream_console.loadtest.plan import Step
from fraudstream_console.loadtest.pool import MessagePool
from fraudstream_producer.pacing import AtRate, Seconds, when_due

BATCH_SIZE = 1000

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class SentStep:
    """What the broker acknowledged of a step. Messages are numbered through the whole test."""

    step: Step
    numbers: range
    alerting: Numbers
    started: float
    finished: float
    delays: Seconds
    """How late a sample of the measured messages went out."""

    def due(self, numbers: Numbers) -> Seconds:
        return self.started + (numbers - self.numbers.start) / self.step.rate

    @property
    def window(self) -> tuple[float, float]:
        """When the measured messages were due."""
        return self.started + self.step.warm_up / self.step.rate, self.started + self.step.seconds


class LoadGenerator:
    """`check` is called between sends, and raises to end the test."""

    def __init__(self, writer: Writer, pool: MessagePool, check: Callable[[], None]) -> None:
        self._writer = writer
        self._pool = pool
        self._check = check
        self._random = np.random.default_rng(0)
        self.sent = 0

    def send(self, step: Step, alerts: int, time_limit: float) -> SentStep:
        """Send the step, but stop after `time_limit` seconds."""
        first, pace = self.sent, AtRate(step.rate)
        alerting = first + self._alert_positions(step, alerts)
        delays: list[float] = []
        started = time.monotonic()
        for start in range(first, first + step.count, BATCH_SIZE):
            if time.monotonic() - started > time_limit:
                break
            numbers = range(start, min(start + BATCH_SIZE, first + step.count))
            low, high = alerting.searchsorted([numbers.start, numbers.stop])
            messages = self._pool.messages(numbers, alerting[low:high].tolist())
            late = self._send_when_due(*messages, started + pace.due(len(numbers), None))
            measured = late[max(0, first + step.warm_up - start) :]
            delays += measured[:: 1 + step.measured // 100_000].tolist()
        self._writer.flush()
        sent, finished = range(first, self.sent), time.monotonic()
        return SentStep(
            step, sent, alerting[alerting < self.sent], started, finished, np.array(delays)
        )

    def _alert_positions(self, step: Step, alerts: int) -> Numbers:
        """Random, because evenly spaced alerts would never wait for each other's commits."""
        warming = self._random.choice(step.warm_up, step.warm_up * alerts // step.measured, False)
        measured = step.warm_up + self._random.choice(step.measured, alerts, False)
        return np.sort(np.concatenate([warming, measured]))

    def _send_when_due(self, keys: list[bytes], values: list[bytes], due: Seconds) -> Seconds:
        """Returns how late each one was handed to the client."""
        handed = np.empty(len(due))
        for _, start, end in when_due(due):
            self._check()
            if start < end:
                self._writer.send(keys[start:end], values[start:end])
                handed[start:end] = time.monotonic()
                self.sent += end - start
        return handed - due
