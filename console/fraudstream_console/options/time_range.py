"""`--from` and `--to`, passed as one `period`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from fraudstream_console.options.common import Command


def time_range_options(from_help: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @click.option("--from", "start", metavar="DATE", help=from_help)
        @click.option(
            "--to", "end", metavar="DATE", help="Stop after this day, or just before this time."
        )
        @functools.wraps(command)
        def with_period(start: str | None, end: str | None, **options: Any) -> Any:
            from fraudstream.batch.time_range import TimeRange

            return command(period=TimeRange(start, end), **options)

        return with_period

    return decorate
