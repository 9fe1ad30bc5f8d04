"""Runs several members of one group as processes, and keeps them running."""

import logging
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import cast

from fraudstream.errors import FraudstreamError
from fraudstream_consumer.scorer import Scorer
from fraudstream_consumer.status import Status

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25
CRASHES_A_MINUTE = 5
"""For each worker. More is a fault that starting again will not mend."""


@dataclass
class Worker:
    process: BaseProcess
    status: Status = field(default_factory=Status)


class Workers:
    """One that crashes is replaced. One that fails with a cause stops them all with it.

    `make_scorer` is called in each new process, so it must be picklable.
    """

    def __init__(self, count: int, make_scorer: Callable[[], Scorer]) -> None:
        self._count = count
        self._make_scorer = make_scorer
        self._running: dict[Connection, Worker] = {}
        self._ended = Status(healthy=True)
        self._crashes: list[float] = []
        self._failure: FraudstreamError | None = None
        self._lock = threading.Lock()

    def status(self) -> Status:
        with self._lock:
            return sum((worker.status for worker in self._running.values()), self._ended)

    def run(self, stop: threading.Event) -> None:
        for _ in range(self._count):
            self._start()
        stopping = False
        while self._running:
            for line in cast(list[Connection], wait(list(self._running), REPORT_SECONDS)):
                self._hear(line, stop)
            if not stopping and (stop.is_set() or self._failure):
                stopping = True
                for line in self._running:
                    with suppress(OSError):
                        line.send("stop")
        if self._failure:
            raise self._failure

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # Neither Kafka client survives a fork.
        line, far_end = context.Pipe()
        process = context.Process(target=work, args=(self._make_scorer, far_end))
        process.start()
        far_end.close()
        with self._lock:
            self._running[line] = Worker(process)

    def _hear(self, line: Connection, stop: threading.Event) -> None:
        worker = self._running[line]
        try:
            news = line.recv()
        except (EOFError, OSError):
            worker.process.join()
            with self._lock:
                del self._running[line]
                # The problems of a worker that finished decide how a batch run ends.
                problems = {} if worker.process.exitcode else worker.status.feed_problems
                self._ended += Status(worker.status.totals, healthy=True, feed_problems=problems)
            if worker.process.exitcode and not (stop.is_set() or self._failure):
                self._replace(worker.process)
            return
        if isinstance(news, FraudstreamError):
            self._failure = self._failure or news
        else:
            worker.status = news

    def _replace(self, process: BaseProcess) -> None:
        now = time.monotonic()
        self._crashes = [at for at in self._crashes if at > now - 60] + [now]
        ending = f"worker {process.pid} ended with status {process.exitcode}"
        if len(self._crashes) > CRASHES_A_MINUTE * self._count:
            self._failure = FraudstreamError(
                f"{ending}, one of {len(self._crashes)} in a minute: check the machine's memory"
            )
        else:
            log.warning("%s; starting another", ending)
            self._start()


def work(make_scorer: Callable[[], Scorer], line: Connection) -> None:
    """Score until the supervisor says to stop, or is gone."""
    for each in (signal.SIGINT, signal.SIGTERM):  # The supervisor gets these too, and decides.
        signal.signal(each, signal.SIG_IGN)
    stop = threading.Event()

    def report(scorer: Scorer) -> None:
        with suppress(OSError):
            while not stop.is_set() and not line.poll(REPORT_SECONDS):
                line.send(scorer.status())
        stop.set()

    with suppress(BrokenPipeError):
        try:
            scorer = make_scorer()
            reporter = threading.Thread(target=report, args=(scorer,))
            reporter.start()
            try:
                scorer.run(stop)
            finally:
                stop.set()
                reporter.join()
                line.send(scorer.status())
        except FraudstreamError as error:
            line.send(error)
