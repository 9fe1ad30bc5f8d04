"""The `fraudstream score` processes that a load test starts. They all end with it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import psutil

from fraudstream.errors import FraudstreamError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream_console.broker.tether import tethered_process
from fraudstream_console.loadtest.topics import flag

STOP_SECONDS = 5


class ResourceUsage(NamedTuple):
    cpu_seconds: float = 0.0
    memory_bytes: int = 0


class ScorerProcesses:
    def __init__(
        self,
        settings: KafkaSettings,
        group: str,
        model_file: Path | None,
        count: int,
        rules_file: Path | None = None,
    ) -> None:
        self.count = count
        options = settings.model_dump() | {"group": group, "model": model_file, "rules": rules_file}
        unset = [("-u", name) for name in os.environ if name.startswith("FRAUDSTREAM_")]
        self._command = [
            *("env", *(word for pair in unset for word in pair)),
            *(sys.executable, "-P", "-m", "fraudstream_console", "score"),
            *(f"{flag(name)}={value}" for name, value in options.items() if value is not None),
        ]
        self._running: list[tuple[subprocess.Popen[bytes], BinaryIO]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        with ExitStack() as stack:
            for _ in range(self.count):
                log = cast(BinaryIO, stack.enter_context(tempfile.TemporaryFile()))
                process = stack.enter_context(tethered_process(self._command, log))
                self._running.append((process, log))
            stack.callback(self._stop)
            yield

    def check(self) -> None:
        for process, log in self._running:
            if process.poll() is not None:
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                cause = last.removeprefix("error: ") if process.returncode > 0 else "a signal"
                raise FraudstreamError(f"scorer {process.pid} ended during the test: {cause}")

    def usage(self) -> ResourceUsage:
        """The total for all the processes."""
        cpu, memory = 0.0, 0
        for process, _ in self._running:
            with suppress(psutil.Error):
                seen = psutil.Process(process.pid)
                cpu += sum(seen.cpu_times()[:2])
                memory += seen.memory_info().rss
        return ResourceUsage(cpu, memory)

    def _stop(self) -> None:
        """Stop them cleanly, because a killed member blocks its group for a session timeout."""
        processes, self._running = [process for process, _ in self._running], []
        for process in processes:
            process.terminate()
        with suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(STOP_SECONDS)
