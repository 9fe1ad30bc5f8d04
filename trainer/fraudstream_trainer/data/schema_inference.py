"""Decides which columns a model learns from, and how each one is encoded.

The table has already decided whether a column is read as numbers or as text.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Texts, is_missing
from fraudstream.batch.card_numbers import (
    ID_SHARE,
    LEAST_AS_A_NUMBER,
    are_card_numbers,
    may_hold_card,
)
from fraudstream.batch.schema import BOOLEANS, TEXT_LIMIT, Column, Schema, TimePart
from fraudstream.batch.times import Clock, clock_of_numbers, readings_of
from fraudstream.features.inputs import DAY, HOUR, folded, truths

MAX_CATEGORIES = 32
MIN_ROWS_PER_CATEGORY = 10
SAMPLE_ROWS = 5000
TIME_CORRELATION = 0.99
"""A column with at least this rank correlation to the time is left out."""

ID_NAME = re.compile(r"(^|[^a-zA-Z])[iI][dD]$|[a-z]I[dD]$")
PERSONAL_NAME = re.compile(
    r"(first|last|full|given|family|middle|sur|user|cust(omer)?|client|(card)?holder)?name"
    r"|first|last|.*(street|address(line)?)\d?|.*e?mail|.*phone(no|number)?"
    r"|.*(zip(code)?|post(al)?code)|dob|.*birth.*|ssn|iban"
    r"|.*gender|(user|cust(omer)?|client|(card)?holder)?sex"
)
"""Matches a column name in lower case, with only its letters and digits."""

LONG_DIGITS = "card numbers or other long ids"
DATES = "dates or epoch times"
MANY_VALUES = "text with too many different values"


@dataclass(frozen=True)
class CandidateColumns:
    """Every column of a table that a model could read."""

    names: Sequence[str]
    clock: Clock | None
    kept: Collection[str] = ()
    """The columns to use even if they look like an id, the time or the label."""


def infer_schema(
    batch: Batch, candidates: CandidateColumns, rows: NDArray[np.intp]
) -> tuple[Schema, dict[str, str]]:
    """Infer the schema from `rows`, and give the reason for each column that is left out.

    The other rows decide only whether a column is optional, and whether it can be a boolean.
    """
    columns, unused = [], {}
    patterns: set[bytes] = set()
    inputs: set[str] = set()
    roles, times = batch.roles, None if batch.times is None else batch.times[rows]
    for name in candidates.names:
        whole = batch.field(name)
        values = whole[rows]
        missing = is_missing(values)
        is_kept = name in candidates.kept
        ruled_out = None if is_kept else reason_by_name(name)
        found: Column | str
        if name == roles.amount:
            found = Column(name)
        elif name == "id":
            found = "every message has a field of that name; rename it to learn from it"
        elif missing.all() or (values == values[0]).all():
            found = "empty or constant in the training rows"
        elif values.dtype == object:
            texts = _text(name, values[~missing], whole, is_kept)
            found = texts if texts == LONG_DIGITS else ruled_out or texts
        else:
            when = None if times is None else times[~missing]
            number = Column(name, is_binary=bool(np.isin(values[~missing], (0, 1)).all()))
            found = _number_problem(values[~missing], when, is_kept) or ruled_out or number
        if isinstance(found, str):
            unused[name] = found
            continue
        if is_missing(whole).any():
            found = as_optional(found, values, missing, patterns)
        if not inputs.isdisjoint(found.inputs):
            unused[name] = "its inputs would be named as another column's are; rename it"
            continue
        inputs.update(found.inputs)
        columns.append(found)
    clock = candidates.clock if candidates.clock and candidates.clock.calendar else None
    if clock and roles.time and times is not None and (parts := _time_parts(times)):
        columns.append(Column(roles.time, "time", parts=parts))
    return Schema(tuple(columns), clock), unused


def reason_by_name(name: str) -> str | None:
    if ID_NAME.search(name):
        return "an id, by its name"
    if PERSONAL_NAME.fullmatch(re.sub(r"[\W_]", "", name.lower())):
        return "personal details, by its name"
    return None


def _number_problem(
    values: NDArray[np.float64], times: NDArray[np.float64] | None, is_kept: bool
) -> str | None:
    is_whole = values == np.rint(values)
    are_long = (is_whole & (np.abs(values) >= LEAST_AS_A_NUMBER)).mean() > ID_SHARE
    if are_long or are_card_numbers(f"{value:.0f}" for value in values):
        return LONG_DIGITS
    if is_kept:
        return None
    if times is not None and _follows_time(values, times):
        return "restates the time"
    low, high = clock_of_numbers(values.min()), clock_of_numbers(values.max())
    if low.calendar and low == high and len(np.unique(_sample(values))) > MAX_CATEGORIES:
        return DATES
    if len(values) > MAX_CATEGORIES and is_whole.all() and (np.diff(values) > 0).all():
        return "counts the rows"
    return None


def _follows_time(values: NDArray[np.float64], times: NDArray[np.float64]) -> bool:
    if len(values) <= MAX_CATEGORIES:
        return False
    values, times = _sample(values), _sample(times)
    if np.ptp(values) == 0 or np.ptp(times) == 0:
        return False
    by_time = values[np.lexsort((values, times))]
    if len(np.unique(values)) > 2 and len(np.unique(times)) > 2 and (np.diff(by_time) >= 0).all():
        return True
    ranks = [np.searchsorted(np.sort(each), each) for each in (values, times)]
    return bool(abs(np.asarray(np.corrcoef(ranks))[0, 1]) >= TIME_CORRELATION)


def _text(name: str, values: Texts, whole: Texts, is_kept: bool) -> Column | str:
    counts = _by_commonest_spelling(Counter(values))
    if are_booleans(counts) and are_booleans(set(whole) - {""}):
        return Column(name, "boolean")
    sample = _sample(values)[:: SAMPLE_ROWS // 200 if len(values) > SAMPLE_ROWS else 1]
    if are_dates(sample):
        return DATES
    categories = _common(counts)
    if not categories or (
        not is_kept and 2 * sum(map(counts.__getitem__, categories)) < len(values)
    ):
        are_ids = np.mean([may_hold_card(text) for text in sample]) > 0.5
        return LONG_DIGITS if are_ids else MANY_VALUES
    return Column(name, "category", categories=categories)


def are_dates(sample: Iterable[str]) -> bool:
    return bool(np.mean([bool(readings_of(text)) for text in sample]) > 0.5)


def common_categories(texts: Texts) -> tuple[str, ...]:
    return _common(_by_commonest_spelling(Counter(texts[texts != ""])))


def _common(counts: Counter[str]) -> tuple[str, ...]:
    """Commonest first, without the texts that could be card numbers or email addresses."""
    return tuple(
        text
        for text in sorted(counts, key=lambda text: (-counts[text], text))[:MAX_CATEGORIES]
        if counts[text] >= MIN_ROWS_PER_CATEGORY
        and len(text) <= TEXT_LIMIT
        and not may_hold_card(text)
        and "@" not in text
    )


def _by_commonest_spelling(spellings: Counter[str]) -> Counter[str]:
    commonest: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text, count in spellings.most_common():
        counts[commonest.setdefault(folded(text), text)] += count
    return counts


def are_booleans(words: Iterable[str]) -> bool:
    return all(word.lower() in BOOLEANS for word in words)


def as_optional(
    column: Column, values: NDArray[Any], missing: NDArray[np.bool_], patterns: set[bytes]
) -> Column:
    """Columns that are missing in the same rows share one missing-value indicator."""
    column = replace(column, optional=True, missing_share=round(float(missing.mean()), 6))
    if column.kind == "category":
        return replace(column, marks_missing=bool(missing.any()))
    pattern = np.packbits(missing).tobytes()
    is_new = bool(missing.any()) and pattern not in patterns
    present = truths(values[~missing]) if column.kind == "boolean" else values[~missing]
    if np.ptp(present) == 0:  # The column is constant, so only the indicator tells anything.
        is_new = True
    patterns.add(pattern)
    fill = float(np.float32(np.quantile(present, 0.5, method="lower")))
    return replace(column, marks_missing=is_new, fill=fill)


def _time_parts(times: NDArray[np.float64]) -> tuple[TimePart, ...]:
    """Use the hour only if the rows span a day, and the weekday only if they span a week."""
    parts: list[TimePart] = []
    if np.ptp(times) >= DAY and np.ptp(times // HOUR % 24) > 0:
        parts.append("hour")
    if np.ptp(times) >= 7 * DAY:
        parts.append("weekday")
    return tuple(parts)


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: max(1, len(values) // SAMPLE_ROWS)]
