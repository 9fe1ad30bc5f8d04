"""Translates between the keywords of the Python API and the options of the commands."""

import logging
import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import TypeAlias, TypedDict, get_args

import pandas as pd

from fraudstream.batch.roles import Roles
from fraudstream.batch.time_range import TimeRange
from fraudstream.batch.times import DateOrder
from fraudstream.durations import DURATION_ADVICE, duration_seconds
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.mapping.file import load_mapping
from fraudstream.tables.frame import Frame, column_name
from fraudstream.tables.selection import USUAL_NAMES
from fraudstream.tables.source import BadRow, Source

log = logging.getLogger("fraudstream.api")

FilePath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = pd.DataFrame | FilePath
Moment: TypeAlias = str | float | date
Columns: TypeAlias = str | int | Iterable[Hashable]
"""One column's name, or several."""

OPTION = re.compile(
    r"--(?P<name>label-delay|label|time|amount|id|entity|drop|keep|dates|encoding|skip-bad-rows"
    r"|model|seed|test-fraction|split|train-from|policy|min-precision|alert-budget|review-cost"
    r"|threshold|rules|history|features|sheet|mapping|metric|from|to|cards-per-day)(?![\w-])"
    r"(?: (?P<value>none\b|(?!(?:and|or) )(?:'[^']+'|[^\s']+?)(?=[,;:)] |\)?$| or | and --| --)))?"
)
"""An option in an error message. A word after it is its value only if that word ends a clause."""


class TableKeywords(TypedDict, total=False):
    """The keywords that say how to read a table. `fraudstream.train` explains them."""

    label: Hashable
    time: Hashable
    amount: Hashable
    id: Hashable
    entities: Columns
    drop: Columns
    mapping: FilePath | None
    encoding: str | None
    sheet: str | None
    dates: DateOrder | None
    skip_bad_rows: bool


@contextmanager
def open_source(data: Data, keywords: TableKeywords, needed: Iterable[str]) -> Iterator[Source]:
    """Describe the data as the commands do, and log the rows that the block skips.

    A DataFrame's index is read only where it has a role or is among the `needed` columns.
    """
    for name in keywords.keys() - TableKeywords.__optional_keys__:
        raise TypeError(f"got an unexpected keyword argument '{name}'")
    if (dates := keywords.get("dates")) not in (None, *get_args(DateOrder)):
        raise UsageError(f"--dates is {dates!r}: choose from {', '.join(get_args(DateOrder))}")
    named = {role: column_name(n) for role in USUAL_NAMES if (n := keywords.get(role)) is not None}
    entities, drop = names(keywords.get("entities", ())), names(keywords.get("drop", ()))
    mapping = None
    if (mapping_file := keywords.get("mapping")) is not None:
        mapping = load_mapping(Path(mapping_file).expanduser())
        read = mapping.paths(dict.fromkeys(mapping.fields, "any"))
        needed = [*needed, *(str(path[0]) for path in read)]
    if isinstance(data, str | os.PathLike):
        path, frame = Path(data).expanduser(), None
    elif isinstance(data, pd.DataFrame):
        wanted = [*(USUAL_NAMES | named).values(), *entities, *needed]
        path, frame = Path(Frame.name), Frame(data, wanted)
    else:
        raise TypeError(f"data must be a pandas DataFrame or a path, not {type(data).__name__}")
    skipped: dict[tuple[str, int], str] = {}
    filtered: set[int] = set()

    def on_skip(row: BadRow) -> None:
        skipped[row.file, row.line] = row.problem

    yield Source(
        path,
        Roles(**named, entities=entities, drop=drop),
        skip_bad_rows=keywords.get("skip_bad_rows", False),
        encoding=keywords.get("encoding"),
        sheet=keywords.get("sheet"),
        on_skip=on_skip,
        date_order=dates,
        frame=frame,
        mapping=mapping,
        on_filtered=filtered.add,
    )
    if filtered:
        log.info("The mapping's where skipped %d of the rows of %s.", max(filtered), path)
    if skipped:
        first = skipped[min(skipped)]
        log.warning("Skipped %d of the rows of %s. The first: %s.", len(skipped), path, first)


def names(columns: Columns) -> tuple[str, ...]:
    return tuple(map(column_name, [columns] if isinstance(columns, str | int) else columns))


def time_range(start: Moment | None, end: Moment | None) -> TimeRange:
    return TimeRange(*(None if moment is None else str(moment) for moment in (start, end)))


def delay_seconds(delay: str | float | timedelta | None) -> float | None:
    if delay is None:
        return None
    text = str(delay.total_seconds() if isinstance(delay, timedelta) else delay)
    if (seconds := duration_seconds(text)) is None:
        raise UsageError(f"--label-delay is {delay!r}: {DURATION_ADVICE}")
    return seconds


@contextmanager
def errors_with_keywords() -> Iterator[None]:
    """Make the errors that leave the block name keywords in place of command-line options."""
    try:
        yield
    except FraudstreamError as error:
        error.args = (OPTION.sub(_as_keyword, str(error)),)
        raise


def _as_keyword(option: re.Match[str]) -> str:
    name, value = option["name"].replace("-", "_"), option["value"]
    name = {"entity": "entities", "from": "start", "to": "end"}.get(name, name)
    if name == "skip_bad_rows":
        return f"skip_bad_rows=True {value or ''}".rstrip()
    if value is None:
        return f"`{name}`"
    value = value.strip("'")
    if name in ("entities", "drop", "keep"):
        return f"{name}={value.split(',')}"
    return f"{name}={value}" if name == "test_fraction" else f"{name}={value!r}"
