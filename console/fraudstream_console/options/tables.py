"""The DATA argument and the options that say how to read it, passed as one `source`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from fraudstream.batch.roles import Roles
from fraudstream.batch.times import DateOrder
from fraudstream.errors import UsageError
from fraudstream.tables.source import STANDARD_STREAM, Source
from fraudstream_console.options.common import Command, role_options
from fraudstream_console.options.mapping import mapping_option
from fraudstream_console.printing.terminal import say

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping


def _table_options(*, required: bool) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @click.argument("data", type=click.Path(path_type=Path, readable=False), required=required)
        @role_options
        @mapping_option
        @click.option(
            "--encoding",
            metavar="NAME",
            help="The encoding of a text file that is not in UTF-8, UTF-16 or Windows-1252.",
        )
        @click.option(
            "--sheet", metavar="NAME", help="The sheet to read, if a workbook has several."
        )
        @click.option(
            "--dates",
            type=click.Choice(get_args(DateOrder)),
            help="How to read a date such as 01/02/24, where the file does not show it.",
        )
        @click.option(
            "--skip-bad-rows",
            is_flag=True,
            help="Go on past unreadable rows, and save them to NAME.bad-rows.csv in this folder.",
        )
        @functools.wraps(command)
        def with_source(
            data: Path | None,
            roles: Roles,
            mapping: "FieldMapping | None",
            encoding: str | None,
            sheet: str | None,
            dates: DateOrder | None,
            skip_bad_rows: bool,
            **options: Any,
        ) -> Any:
            if data is None:
                if roles != Roles() or mapping or encoding or sheet or dates or skip_bad_rows:
                    raise UsageError("the options for reading a file need one: name it as DATA")
                return command(source=None, **options)
            source = Source(data, roles, skip_bad_rows, encoding, date_order=dates, sheet=sheet)
            with ExitStack() as stack:
                if mapping:
                    source = stack.enter_context(
                        _counting_filtered(replace(source, mapping=mapping))
                    )
                if skip_bad_rows:
                    source = stack.enter_context(_saving_bad_rows(source))
                return command(source=source, **options)

        return with_source

    return decorate


table_options = _table_options(required=True)
optional_table_options = _table_options(required=False)
"""Passes `source=None` when DATA is left out."""


def history_option(command: Command) -> Command:
    """`--history`, passed as a `Source` that is read as DATA is. Put it below `table_options`."""

    @click.option(
        "--history",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="Earlier transactions, which fill the model's windows and are not scored.",
    )
    @functools.wraps(command)
    def with_history(source: Source, history: Path | None, **options: Any) -> Any:
        if history == source.path == STANDARD_STREAM:
            raise UsageError("DATA and --history cannot both be standard input: name a file")
        earlier = history and replace(source, path=history, on_skip=None, on_filtered=None)
        return command(source=source, history=earlier, **options)

    return with_history


@contextmanager
def _counting_filtered(source: Source) -> Iterator[Source]:
    counts = {0}
    yield replace(source, on_filtered=counts.add)
    if count := max(counts):
        say(f"The mapping's where skipped {count:,} other row{'s' * (count > 1)}")


@contextmanager
def _saving_bad_rows(source: Source) -> Iterator[Source]:
    from fraudstream.tables.bad_rows import BadRowFile

    unpacked = Path(source.path.name.removesuffix(".gz").removesuffix(".zip"))
    path = Path(f"{'stdin' if source.path == STANDARD_STREAM else unpacked.stem}.bad-rows.csv")
    saved = BadRowFile(path)
    try:
        yield replace(source, on_skip=saved.add)
    finally:
        saved.close()
        if saved.count:
            say(f"Skipped {saved.count:,} bad row{'s' * (saved.count > 1)}, saved to {path}")
