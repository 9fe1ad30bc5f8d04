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
from fraudstream_consumer.reloading.file_watcher import AcceptedFiles
from fraudstream_consumer.scorer import Scorer
from fraudstream_consumer.telemetry.status import Status

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25
CRASHES_PER_MINUTE = 5
"""The limit for each worker. More crashes mean a fault that a restart will not fix."""

MakeScorer = Callable[[AcceptedFiles], Scorer]
"""It loads from disk the files that it is not given."""


@dataclass
class Worker:
    process: BaseProcess
    files: AcceptedFiles
    status: Status = field(default_factory=Status)


class Workers:
    """Replaces a worker that crashes. If one raises `FraudstreamError`, all of them stop.

    `make_scorer` is called in each new process, so it must be picklable.
    """

    def __init__(self, count: int, make_scorer: MakeScorer) -> None:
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
            self._start({})
        stopping = False
        while self._running:
            for connection in cast(list[Connection], wait(list(self._running), REPORT_SECONDS)):
                self._receive(connection, stop)
            if not stopping and (stop.is_set() or self._failure):
                stopping = True
                for connection in self._running:
                    with suppress(OSError):
                        connection.send("stop")
        if self._failure:
            raise self._failure

    def _start(self, files: AcceptedFiles) -> None:
        context = multiprocessing.get_context("spawn")  # Neither Kafka client survives a fork.
        connection, worker_end = context.Pipe()
        process = context.Process(target=work, args=(self._make_scorer, files, worker_end))
        process.start()
        worker_end.close()
        with self._lock:
            self._running[connection] = Worker(process, files)

    def _receive(self, connection: Connection, stop: threading.Event) -> None:
        worker = self._running[connection]
        try:
            message = connection.recv()
        except (EOFError, OSError):
            worker.process.join()
            with self._lock:
                del self._running[connection]
                # The problems of a worker that finished decide how a batch run ends.
                problems = {} if worker.process.exitcode else worker.status.feed_problems
                self._ended += Status(worker.status.totals, healthy=True, feed_problems=problems)
            if worker.process.exitcode and not (stop.is_set() or self._failure):
                self._replace(worker)
            return
        if isinstance(message, FraudstreamError):
            self._failure = self._failure or message
        elif isinstance(message, dict):
            worker.files = message
        else:
            worker.status = message

    def _replace(self, worker: Worker) -> None:
        process, now = worker.process, time.monotonic()
        self._crashes = [at for at in self._crashes if at > now - 60] + [now]
        ending = f"worker {process.pid} ended with status {process.exitcode}"
        if len(self._crashes) > CRASHES_PER_MINUTE * self._count:
            self._failure = FraudstreamError(
                f"{ending}, and workers have crashed {len(self._crashes)} times in a minute: "
                "check that the machine has enough memory"
            )
        else:
            log.warning("%s; starting another", ending)
            files = [f for each in (*self._running.values(), worker) for f in each.files.items()]
            # An idle worker may accept a file that the messages of a busy one showed to be wrong.
            # So of each kind, the last one in this order counts.
            self._start(dict(sorted(files, key=lambda file: file[1].refused is not None)))


def work(make_scorer: MakeScorer, files: AcceptedFiles, connection: Connection) -> None:
    """Score until the supervisor says to stop, or is gone."""
    for each in (signal.SIGINT, signal.SIGTERM):  # The supervisor gets these too, and decides.
        signal.signal(each, signal.SIG_IGN)
    stop = threading.Event()

    def report(scorer: Scorer) -> None:
        reported = files
        with suppress(OSError):
            while not stop.is_set():
                status = scorer.status()  # First, so that the files are never older than it.
                if (accepted := scorer.accepted_files()) != reported:
                    connection.send(reported := accepted)
                connection.send(status)
                if connection.poll(REPORT_SECONDS):
                    break
        stop.set()

    with suppress(BrokenPipeError):
        try:
            scorer = make_scorer(files)
            reporter = threading.Thread(target=report, args=(scorer,))
            reporter.start()
            try:
                scorer.run(stop)
            finally:
                stop.set()
                reporter.join()
                connection.send(scorer.status())
        except FraudstreamError as error:
            connection.send(error)
