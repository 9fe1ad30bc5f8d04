"""Reads a transaction's time, from a number or from a date in one of the usual spellings."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import repeat
from operator import itemgetter, sub
from typing import TYPE_CHECKING, Any, Literal, get_args

if TYPE_CHECKING:
    from numpy.typing import NDArray

DateOrder = Literal["day-first", "month-first", "year-first"]
Ticks = Literal[1, 1_000, 1_000_000, 1_000_000_000]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SHOWN_SECONDS = (-6.2e10, 2.5e11)
"""The years 1 to 9999."""
EPOCH_SECONDS = (6e8, 4.2e9)
"""1989 to 2103. A number is a calendar time only within these."""

MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
COMPACT = re.compile(
    r"((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)((?:[01]\d|2[0-3])(?:[0-5]\d){0,2})?", re.ASCII
)
WRITTEN_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})[-/., ]{1,2}(?P<b>\d\d?|[a-z]{3,9})[-/., ]{1,2}(?P<c>\d{1,4})"
    r"(?:[t, ]{1,3}(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Clock:
    """How to read the time column, in a file and in a message alike."""

    calendar: bool = False
    """The times are dates or count from 1970. Otherwise they count from some start of their own."""
    ticks_per_second: Ticks = 1
    """The unit of the training file's times, if they were numbers."""
    date_order: DateOrder | None = None
    """How to read a date such as 01/02/2024. With `None`, an ambiguous date is refused."""
    compact: bool = False
    """A number spells a date, as 20240131 does."""

    def seconds(self, time: float | str | date) -> float | None:
        """The time in seconds, or `None` if it is invalid. A time since 1970 may have any unit.

        >>> Clock(date_order="day-first").seconds("2/1/1970 0:01"), Clock().seconds("2/1/1970")
        (86460.0, None)
        >>> Clock(calendar=True).seconds(1706693400000)
        1706693400.0
        """
        if isinstance(time, str | date):
            microseconds = parse_date(str(time).strip(), self.date_order)
            return None if microseconds is None else microseconds / 10**6
        if not self.calendar:
            return time if math.isfinite(time) else None
        digits = str(time).removesuffix(".0")
        # Ten digits could also be seconds since 1970.
        if COMPACT.fullmatch(digits) and (self.compact or len(digits) != 10):
            return self.seconds(digits)
        ticks = ticks_of(time)
        return None if ticks is None else time / ticks

    def seconds_of_numbers(self, numbers: "NDArray[Any]") -> "NDArray[Any] | None":
        """The same for a column, or `None` unless all are plain times in one unit."""
        if not len(numbers):
            return numbers
        low, high = float(numbers.min()), float(numbers.max())
        if not self.calendar:
            return numbers if math.isfinite(high - low) else None
        ticks = ticks_of(low)
        return numbers / ticks if ticks and ticks == ticks_of(high) and not self.compact else None


def ticks_of(number: float) -> Ticks | None:
    """The unit, in ticks a second, in which a number is a time since 1970."""
    low, high = EPOCH_SECONDS
    return next((ticks for ticks in get_args(Ticks) if low <= number / ticks <= high), None)


def iso_seconds(texts: Iterable[Any]) -> list[float]:
    """Raises unless all are ISO dates, and either all or none of them name a zone."""
    # Python also reads dates without dashes, so it would take 1712021212345.0 for the year 1712.
    if set(map(itemgetter(slice(4, 5)), texts)) != {"-"}:
        raise ValueError
    moments = list(map(datetime.fromisoformat, texts))
    epoch = EPOCH if moments[0].tzinfo else EPOCH.replace(tzinfo=None)
    return list(map(timedelta.total_seconds, map(sub, moments, repeat(epoch))))


def clock_of_numbers(typical: float) -> Clock:
    """The unit in which a typical value is a calendar time, if there is one."""
    ticks = ticks_of(typical)
    return Clock() if ticks is None else Clock(True, ticks)


def parse_date(text: str, order: DateOrder | None) -> int | None:
    """Microseconds since 1970. A date without a zone is in UTC."""
    readings = readings_of(text)
    if None in readings or order is not None:
        return readings.get(None, readings.get(order))
    moments = set(readings.values())
    return moments.pop() if len(moments) == 1 else None


def date_order_of(texts: Iterable[str]) -> DateOrder | None:
    """The only order that fits the dates, if there is one. It reads no more than it needs."""
    fitting = set(get_args(DateOrder))
    for text in texts:
        if (readings := readings_of(text)) and None not in readings:
            fitting &= readings.keys()
        if len(fitting) <= 1:
            break
    return fitting.pop() if len(fitting) == 1 else None


def readings_of(text: str) -> dict[DateOrder | None, int]:
    """The microseconds for each order that fits. The key is `None` if the order is clear."""
    if compact := COMPACT.fullmatch(text):
        text = "T".join(filter(None, compact.groups()))
    if not text.isdecimal() or compact:  # Python would take many epoch times for dates.
        with suppress(ValueError):
            return {None: _microseconds(text)}
    written = WRITTEN_DATE.fullmatch(" ".join(text.lower().split()))
    if written is None:
        return {}
    hour = int(written["hour"] or 0)
    if written["half"] and hour <= 12:
        hour = hour % 12 + 12 * (written["half"] == "pm")
    time = f"{hour:02}{written['rest'] or ''}{written['zone'] or ''}"
    readings = {}
    for order, (year, month, day) in _orders(*written.group("a", "b", "c")).items():
        with suppress(ValueError):
            if len(year) == 2:
                year = ("19" if year >= "70" else "20") + year
            day = f"{year}-{MONTHS.get(month) or int(month):02}-{int(day):02}"
            readings[order] = _microseconds(f"{day}T{time}")
    return readings


def _orders(a: str, b: str, c: str) -> dict[DateOrder | None, tuple[str, str, str]]:
    if a.isalpha():
        return {None: (c, a, b)}
    if len(a) == 4:
        return {None: (a, b, c)}
    if b.isalpha():
        return {None: (c, b, a)}
    return {"day-first": (c, b, a), "month-first": (c, a, b), "year-first": (a, b, c)}


def _microseconds(iso: str) -> int:
    moment = datetime.fromisoformat(iso)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def shown_time(seconds: float) -> str | None:
    if math.isnan(seconds):
        return None
    earliest, latest = SHOWN_SECONDS
    moment = EPOCH + timedelta(seconds=min(max(seconds, earliest), latest))
    return moment.isoformat().replace("+00:00", "Z")
