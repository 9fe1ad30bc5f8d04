"""What the commands print. Data goes to stdout and everything else to stderr."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

LOG_FORMAT = "FRAUDSTREAM_LOG_FORMAT"


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file or a topic cannot steer a terminal.

    >>> printable("a\\x1b[2Jb")
    'a\\\\x1b[2Jb'
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str, level: str = "info") -> None:
    """Tell the user one line, on stderr."""
    if os.environ.get(LOG_FORMAT) == "json":
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        line = json.dumps({"time": time, "level": level, "pid": os.getpid(), "message": line})
    elif level == "error":
        line = f"error: {line}"
    print(f"{printable(line)}\n", end="", file=sys.stderr, flush=True)  # Workers share stderr.


def show_json(result: Mapping[str, object]) -> None:
    """Print a command's result as one JSON object."""
    print(json.dumps(result, allow_nan=False), flush=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float | None, str], None]]:
    """Show a bar while the block runs, on a terminal only.

    Yields `update(fraction, detail)`; a fraction of `None` means that the end is not known.
    """
    if not sys.stderr.isatty():
        yield lambda fraction, detail: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(printable(title), total=None, detail="")

        def update(fraction: float | None, detail: str) -> None:
            total = None if fraction is None else 1.0
            bar.update(task, total=total, completed=fraction, detail=printable(detail))

        yield update
