"""Child processes and temporary folders that do not outlive this process, even after SIGKILL.

A shell waits on a pipe whose other end only this process holds. However this process ends, the
kernel closes that end, and the shell cleans up. That needs nothing beyond POSIX.
"""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def run_if_killed(script: str, *arguments: str) -> Iterator[int]:
    """Run a shell script if this process dies inside the block. Yields its process group."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", "tether", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as shell:
        try:
            yield shell.pid
        finally:
            shell.kill()


@contextmanager
def tethered_process(command: Sequence[str], output: BinaryIO) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` out of reach of the terminal's Ctrl-C; it is gone when the block ends."""
    with (
        run_if_killed("kill -s KILL 0") as group,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=group
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def tethered_directory() -> Iterator[Path]:
    """A temporary folder for a tethered process, which gets a moment to die before the removal."""
    with (
        tempfile.TemporaryDirectory(prefix="fraudstream-kafka-") as directory,
        run_if_killed('sleep 1; rm -rf -- "$1"', directory),
    ):
        yield Path(directory)
