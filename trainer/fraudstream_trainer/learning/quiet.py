"""Keeps the start-up chatter of native libraries off the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STDERR = 2


@contextmanager
def silenced_stderr() -> Iterator[None]:
    """Discard all that the process writes to stderr during the block, from C++ too."""
    sys.stderr.flush()
    saved = os.dup(STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDERR)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, STDERR)
        os.close(saved)
