"""Runs the `fraudstream` command inside the test's own process."""

import logging
import os
import subprocess
import sys
from contextlib import chdir, contextmanager
from unittest.mock import patch

from click.testing import CliRunner

from fraudstream_console.cli import main


def invoke(*args, status=0, cwd=".", input=None):
    """Run `fraudstream ARGS...` to its end, and require the given exit status.

    This saves the second or two that a new process spends on imports. Use the `cli` fixture where
    the process matters: for signals, workers, or a check of everything that reaches stderr.
    """
    command = ["fraudstream", *map(str, args)]
    with (
        chdir(cwd),
        patch.object(sys, "argv", command),
        patch.dict(os.environ),
        _loggers_restored(),
        CliRunner().isolation(input) as (stdout, stderr, _),
    ):
        try:
            main()
        except SystemExit as stop:
            returncode = stop.code
        sys.stdout.flush()
        sys.stderr.flush()
        printed = stdout.getvalue().decode(), stderr.getvalue().decode()
    result = subprocess.CompletedProcess(command, returncode, *printed)
    assert result.returncode == status, result.stderr
    return result


@contextmanager
def _loggers_restored():
    """A command sends the packages' logs to the terminal, and later tests must not inherit that."""
    packages = ("", "_producer", "_consumer", "_trainer", "_dashboard", "_console")
    loggers = [logging.getLogger(f"fraudstream{package}") for package in packages]
    before = [(logger, logger.handlers[:], logger.level) for logger in loggers]
    try:
        yield
    finally:
        for logger, handlers, level in before:
            logger.handlers = handlers
            logger.setLevel(level)
