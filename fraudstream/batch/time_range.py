"""The options that choose transactions by their time."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats
from fraudstream.batch.numbers import parse_number
from fraudstream.batch.times import Clock, clock_of_numbers
from fraudstream.errors import UsageError

DAY = 86_400


class Bounds(NamedTuple):
    """In seconds. The start is included, and the end is not."""

    start: float
    end: float

    def contains(self, times: Floats | None) -> NDArray[np.bool_]:
        assert times is not None
        return (times >= self.start) & (times < self.end)


ALL_TIMES = Bounds(-math.inf, math.inf)


@dataclass(frozen=True)
class TimeRange:
    """`--from` and `--to` as the user wrote them. It is false if neither was given."""

    start: str | None = None
    end: str | None = None

    def __bool__(self) -> bool:
        return self.start is not None or self.end is not None

    def in_seconds(self, clock: Clock) -> Bounds:
        """An end that is a date without a time of day includes that whole day.

        >>> TimeRange("1970-01-02", "1970-01-02").in_seconds(Clock(calendar=True))
        Bounds(start=86400.0, end=172800.0)
        """
        start, end = ALL_TIMES
        if self.start is not None:
            start = option_seconds("--from", self.start, clock)
        if self.end is not None:
            end = option_seconds("--to", self.end, clock)
            is_date = clock.calendar and not _is_epoch_time(self.end)
            has_time = ":" in self.end or sum(map(str.isdigit, self.end)) > len("20240131")
            end += DAY * (is_date and not has_time)
        if start >= end:
            raise UsageError(f"--from is {self.start}, which is not before --to: swap them")
        return Bounds(start, end)


def option_seconds(option: str, text: str, clock: Clock) -> float:
    """A time that the user gave, on the clock of the transactions. Raises `UsageError`."""
    number = parse_number(text, ".")
    if not clock.calendar:
        seconds, expected = number, "a number, as in the time column"
    else:
        moment = number if number is not None and _is_epoch_time(text) else text
        clock = clock if isinstance(moment, str) else clock_of_numbers(moment)
        seconds, expected = clock.seconds(moment), "a date such as 2024-01-31"
    if seconds is None:
        raise UsageError(f"{option} {text}: give {expected}")
    return seconds


def _is_epoch_time(text: str) -> bool:
    number = parse_number(text, ".")
    return number is not None and clock_of_numbers(number).calendar
