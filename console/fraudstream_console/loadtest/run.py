"""Runs a plan against a group of scorers: probe, steps, audit."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.clients import open_writer
from fraudstream.kafka.schemas import publish_schema
from fraudstream_console.loadtest.audit import Audit
from fraudstream_console.loadtest.generator import LoadGenerator, SentStep
from fraudstream_console.loadtest.heartbeats import Heartbeats
from fraudstream_console.loadtest.measurement import Measurement, measure_drain, measure_paced
from fraudstream_console.loadtest.monitor import Monitor
from fraudstream_console.loadtest.plan import SAMPLES_NEEDED, LoadPlan, Step, next_rate
from fraudstream_console.loadtest.pool import MessagePool
from fraudstream_console.loadtest.result import LoadTestResult
from fraudstream_console.loadtest.subscriber import AlertRecorder
from fraudstream_console.loadtest.target import Target
from fraudstream_console.printing.terminal import say

CHECK_SECONDS = 0.05
PROBE = Step(rate=1, count=1)


class LoadTest:
    """Runs inside `stack`, which stops its threads, clients and scorers when it closes."""

    def __init__(
        self,
        stack: ExitStack,
        target: Target,
        pool: MessagePool,
        plan: LoadPlan,
        stop: threading.Event,
    ) -> None:
        self._stack, self._target, self._pool, self._plan = stack, target, pool, plan
        self._stop = stop
        cluster = target.cluster
        self._settings = settings = cluster.settings
        if pool.schema is not None:
            publish_schema(cluster, pool.schema)
        writer = stack.enter_context(closing(open_writer(settings, settings.topic)))
        self._generator = generator = LoadGenerator(writer, pool, self._check)
        self._monitor = Monitor(cluster, target.group, target.scorers, lambda: generator.sent)
        self._subscribers = [
            AlertRecorder(cluster, topic, pool.run)
            for topic in filter(None, (settings.alerts_topic, target.dead_letter_topic))
        ]
        self._arrivals = self._subscribers[0].arrivals
        self._heartbeats = None if target.scorers else Heartbeats(cluster, target.group)
        self._sent_steps: list[SentStep] = []
        self._notes: list[str] = []
        self._abort_reason: str | None = None
        threads, done = stack.enter_context(ThreadPoolExecutor()), threading.Event()
        stack.callback(done.set)
        self._followers: list[Future[None]] = [
            threads.submit(each.follow, done)
            for each in (self._monitor, self._heartbeats, *self._subscribers)
            if each is not None
        ]

    def status(self) -> tuple[None, str]:
        sent, scored = self._generator.sent, self._monitor.committed
        return None, f"{sent:,} sent, {scored:,} scored, {len(self._arrivals):,} alerts"

    def run(self) -> LoadTestResult:
        steps = [self._drain()] if self._plan.mode == "backlog" else list(self._paced())
        letters = self._subscribers[1].messages if self._target.dead_letter_topic else None
        audit = Audit.of(
            self._generator.sent,
            self._monitor.committed,
            letters,
            expected=(number for each in self._sent_steps for number in each.alerting.tolist()),
            seen=(number for number, _ in self._arrivals),
        )
        samples, share = self._monitor.samples[:], self._pool.alert_share
        return LoadTestResult(
            self._plan, steps, audit, samples, share, self._notes, self._abort_reason
        )

    def _paced(self) -> Iterator[Measurement]:
        plan = self._plan
        self._await_scorers(self._target.scorers.count if self._target.scorers else 1)
        self._probe()
        held: dict[float, bool] = {}
        rates = iter(plan.rates)
        rate: float | None = next(rates)
        while rate is not None:
            say(f"sending {rate:,.0f} a second")
            sent_step = self._send(plan.step(rate))
            self._wait_until_scored(sent_step.window[1])
            measurement = measure_paced(sent_step, self._arrivals[:], self._monitor.samples[:])
            yield measurement
            if self._abort_reason:
                return
            if plan.mode == "find-max" and plan.max_p99 is not None:
                held[rate] = measurement.holds(plan.max_p99)
                rate = self._search(held)
            else:
                rate = next(rates, None)

    def _search(self, held: dict[float, bool]) -> float | None:
        plan = self._plan
        rate = next_rate(held, plan.caps.rate)
        if rate is None:
            if all(held.values()):
                self._notes.append("The search ended at --cap-rate; higher rates may hold too.")
            return None
        step = plan.step(rate)
        reason = plan.caps.breach([*map(plan.step, held), step], self._pool.message_bytes)
        if plan.alerts(step, 0) < SAMPLES_NEEDED["p99"]:
            reason = "that gives too few samples of p99 (--duration)"
        if reason:
            self._notes.append(f"The search ended before {rate:,.0f} a second: {reason}.")
        return None if reason else rate

    def _drain(self) -> Measurement:
        target = self._target
        if target.scorers is None:
            self._await_scorers(1)
            self._probe()
            say(f"stop the scorers of group {target.group}, so that a backlog can build up")
            if not self._wait(self._group_members):
                raise FraudstreamError(
                    f"group {target.group} still scores after {self._settings.give_up_after:g} s, "
                    "so no backlog can build up: stop its scorers when the load test says so"
                )
        sent_step = self._send(self._plan.steps()[0])
        if target.scorers is None:
            say("the backlog is in place: start the scorers again")
        self._await_scorers(1)
        joined = time.monotonic()
        self._wait_until_scored(joined)
        return measure_drain(sent_step, self._monitor.samples[:], joined)

    def _group_members(self) -> int:
        return self._target.cluster.readers(self._settings.topic, self._target.group)

    def _await_scorers(self, count: int) -> None:
        target, topic = self._target, self._settings.topic
        before = self._monitor.committed
        if target.scorers:
            self._stack.enter_context(target.scorers.running())
        else:
            say(f"waiting for a scorer of group {target.group} on topic {topic}")
        if not self._wait(
            lambda: 0 if self._monitor.committed > before else count - self._group_members()
        ):
            raise FraudstreamError(
                f"no scorer of group {target.group} reads topic {topic} after "
                f"{self._settings.give_up_after:g} s: start one, or give its --group"
            )

    def _check_alert_topics(self, heartbeats: Heartbeats) -> None:
        settings = self._settings
        say(f"listening on topic {settings.statistics_topic} for where the scorers publish")
        while heartbeats.too_soon():
            self._check()
            time.sleep(CHECK_SECONDS)
        if not self._wait(heartbeats.unheard_partitions):
            raise FraudstreamError(
                f"not every scorer of group {self._target.group} has said on topic "
                f"{settings.statistics_topic} where it publishes, so nothing was sent: "
                "give their --statistics-topic"
            )

    def _probe(self) -> None:
        """Send one alerting row first, to check that the scorers use the same model."""
        if self._heartbeats is not None:
            self._check_alert_topics(self._heartbeats)
        self._sent_steps.append(self._generator.send(PROBE, 1, math.inf))
        self._wait_until_scored(0)
        if self._arrivals:
            return
        settings = self._settings
        raise FraudstreamError(
            f"a first transaction on topic {settings.topic} raised no alert on topic "
            f"{settings.alerts_topic}, so no load was sent: check that the scorers of group "
            f"{self._target.group} run with that --alerts-topic, and with this --model and --rules"
        )

    def _send(self, step: Step) -> SentStep:
        spent = sum(sent_step.finished - sent_step.started for sent_step in self._sent_steps)
        alerts = self._plan.alerts(step, self._pool.alert_share)
        sent_step = self._generator.send(step, alerts, self._plan.caps.seconds - spent)
        self._sent_steps.append(sent_step)
        if unsent := step.count - len(sent_step.numbers):
            self._abort_reason = f"--cap-seconds was reached with {unsent:,} transactions unsent"
        return sent_step

    def _wait_until_scored(self, until: float) -> None:
        """Wait until all that was sent is scored, `until` is sampled and the alerts are read."""
        monitor = self._monitor
        timeout = f"{self._settings.give_up_after:g} s (--give-up-after)"
        if not self._wait(
            lambda: max(self._generator.sent - monitor.committed, monitor.samples[-1].time < until)
        ):
            self._abort_reason = f"the scorers made no progress for {timeout}"
        ends = {subscriber: subscriber.end() for subscriber in self._subscribers}
        if not self._wait(lambda: sum(each.short_of(end) for each, end in ends.items())):
            self._abort_reason = f"the last alerts could not be read for {timeout}"

    def _wait(self, left: Callable[[], int]) -> bool:
        """Wait until `left()` is 0. Returns False if it does not fall for `give_up_after`."""
        least, since = math.inf, time.monotonic()
        while (now := left()) > 0:
            self._check()
            if now < least:
                least, since = now, time.monotonic()
            elif time.monotonic() - since > self._settings.give_up_after:
                return False
            time.sleep(CHECK_SECONDS)
        return True

    def _check(self) -> None:
        if self._stop.is_set():
            raise FraudstreamError("the load test was stopped before its end, and has no result")
        if self._target.scorers:
            self._target.scorers.check()
        for follower in self._followers:
            if follower.done():
                follower.result()
