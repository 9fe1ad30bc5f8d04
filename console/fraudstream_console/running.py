"""What a long-running command needs: a clean stop, its log, and a live progress line."""

import logging
import re
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fraudstream_console.printing.terminal import progress, say

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """Set by Ctrl-C or SIGTERM. A second signal ends the process at once."""
    stop = threading.Event()

    def ask_to_stop(number: int, frame: object) -> None:
        for each in SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        # From a thread: the code that this handler interrupted may hold the event's lock.
        threading.Thread(target=stop.set).start()

    before = [signal.signal(each, ask_to_stop) for each in SIGNALS]
    try:
        yield stop
    finally:
        for each, handler in zip(SIGNALS, before, strict=True):
            signal.signal(each, handler)


class TerminalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), record.levelname.lower())


def show_log() -> None:
    """Print our own log on stderr. The Kafka clients' logs stay off: errors carry their causes."""
    for package in (
        "fraudstream",
        "fraudstream_producer",
        "fraudstream_consumer",
        "fraudstream_dashboard",
        "fraudstream_console",
    ):
        logger = logging.getLogger(package)
        logger.handlers = [TerminalHandler()]
        logger.setLevel(logging.INFO)


@contextmanager
def live_progress(title: str, status: Callable[[], tuple[float | None, str]]) -> Iterator[None]:
    """Keep a progress bar up to date from `status`, while the block does the work."""
    done = threading.Event()
    with progress(title) as update:

        def follow() -> None:
            while not done.wait(0.25):
                update(*status())

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def same_command(*more: str, without: tuple[str, ...] = ()) -> str:
    """The command that is running, for a shell, less the options `without` and their values."""
    kept = []
    arguments = iter(sys.argv[1:])
    for argument in arguments:
        if argument in without:
            next(arguments, None)
        elif argument.partition("=")[0] not in without:
            kept.append(argument)
    shown = (re.sub(r"://[^/]*@", "://USER:PASSWORD@", argument) for argument in kept)
    return shlex.join(["fraudstream", *shown, *more])
