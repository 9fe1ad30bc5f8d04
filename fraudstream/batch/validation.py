"""The one validation of values, so that a value means the same in a file and in a message.

Each kind of value has a function that reads one cell, and that function is the definition. The
functions for whole columns are only shortcuts for cells that need no conversion.
"""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats, Texts, is_missing, objects
from fraudstream.batch.faults import Cause
from fraudstream.batch.numbers import THOUSANDS_OR_FRACTION, parse_number, without_currency
from fraudstream.batch.schema import BOOLEANS
from fraudstream.batch.times import Clock, iso_seconds, readings_of

ValueKind = Literal["number", "binary", "boolean", "category", "time", "id", "entity", "label"]
TEXT_KINDS = ("category", "id", "entity")
Cells = Sequence[Any] | NDArray[Any]

FLOAT32_LIMIT = 2.0**128 - 2.0**103
"""The least magnitude that rounds to an infinite float32."""
EXACT_FLOATS = 2**53
"""From here on, a float64 cannot hold every whole number."""
MISSING_WORDS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-")
"""How a missing number, boolean, time or label is written, in lower case."""
MISSING_ENTITIES = frozenset(
    ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N")
)
"""How exports write a missing id. Read as ids, these would give all such rows one history."""
LABELS = {
    **BOOLEANS,
    **dict.fromkeys(("fraud", "fraudulent"), 1.0),
    **dict.fromkeys(("genuine", "legit", "legitimate", "not fraud", "non-fraud"), 0.0),
}
EXPECTED: dict[ValueKind, tuple[Cause, str]] = {
    "number": ("not-a-number", "a number"),
    "binary": ("not-a-number", "a number, true or false"),
    "boolean": ("not-a-boolean", "true, false, yes, no, 1 or 0"),
    "category": ("not-text", "a category"),
    "time": ("not-a-time", "a date such as 2024-01-31 09:30:00, or a time since 1970"),
    "id": ("not-an-id", "an id"),
    "entity": ("not-an-id", "an id"),
    "label": ("not-a-boolean", "a label (1 or true for a fraud, else 0 or false)"),
}

CARD_IN_GROUPS = re.compile(r"\d{4}([- \u00a0.])\d{4,6}\1\d{4,5}(?:\1\d{1,4}){0,2}", re.ASCII)
WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+", re.ASCII)
SCIENTIFIC = re.compile(r"\d(?:[.,]\d{1,30}[eE]\+?|[eE]\+)\d\d?", re.ASCII)
ROUNDED = re.compile(r"[1-9]\d{5}0{9,13}", re.ASCII)
"""A spreadsheet shows a long number with six digits, and saves what it shows."""
NUMBER_STARTS = frozenset("-0123456789")
DASHED_ID = re.compile(r"\|\d{4}-\d{4,6}-\d{4,5}[-|]", re.ASCII)


class Problem(NamedTuple):
    """What is wrong with a cell. `complaint` completes a sentence about it, and quotes nothing."""

    cause: Cause
    complaint: str
    is_missing: bool = False


class InvalidCell(Exception):
    """Raised by the functions that read one cell. Without a problem, it is of the wrong kind."""

    def __init__(self, problem: Problem | None = None) -> None:
        self.problem = problem


@dataclass(frozen=True)
class Validator:
    """Knows how a source writes its times and its decimal mark."""

    clock: Clock = Clock()  # noqa: RUF009
    decimal: str = "."

    def convert(
        self, cells: Cells, kind: ValueKind, *, optional: bool = False
    ) -> tuple[NDArray[Any], dict[int, Problem]]:
        """The column as a batch holds it, and the problems by index.

        Numbers, times and labels become float64, and the other kinds `Texts`. A cell that has a
        problem becomes a missing value.
        """
        cause, expected = EXPECTED[kind]
        values = self._shortcut(cells, kind)
        problems: dict[int, Problem] = {}
        if values is None:
            listed = cells.tolist() if isinstance(cells, np.ndarray) else cells
            is_text = kind in ("boolean", *TEXT_KINDS)
            wrong_kind = Problem(cause, f"is not {expected}")
            read, problems = _read_each(listed, getattr(self, f"_{kind}"), wrong_kind)
            values = objects([each or "" for each in read]) if is_text else np.array(read, "f8")
        if not optional:
            missing = Problem(cause, f"is missing, but needs {expected}", is_missing=True)
            problems = dict.fromkeys(is_missing(values).nonzero()[0].tolist(), missing) | problems
        return values, problems

    def _shortcut(self, cells: Cells, kind: ValueKind) -> NDArray[Any] | None:
        """The whole column at once, or `None` if some cell needs a closer look."""
        if kind in TEXT_KINDS:
            return _plain_texts(cells, kind)
        if kind == "time" and isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
            return np.asarray((cells - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
        if kind == "time" and len(cells) and isinstance(cells[0], str):
            with suppress(KeyError, TypeError, ValueError):
                return np.array(iso_seconds(cells))
            return None
        numbers = _plain_numbers(cells)
        if numbers is None or kind == "boolean":
            return None
        if kind == "time":
            return self.clock.seconds_of_numbers(numbers)
        if kind == "label":
            return numbers if ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all() else None
        return None if (np.abs(numbers) >= FLOAT32_LIMIT).any() else numbers

    def _number(self, cell: object) -> float | None:
        if (number := self._as_number(cell)) is not None:
            if abs(number) >= FLOAT32_LIMIT:
                raise InvalidCell(Problem("out-of-range", "is beyond the range of float32"))
            return number
        if isinstance(cell, str) and THOUSANDS_OR_FRACTION.fullmatch(
            without_currency(cell.strip())
        ):
            doubt = "could be thousands or a fraction (write it without a thousands separator)"
            raise InvalidCell(Problem("not-a-number", doubt))
        _require_missing(cell)
        return None

    def _binary(self, cell: object) -> float | None:
        word = str(cell).strip().lower() if isinstance(cell, str | bool) else ""
        return BOOLEANS[word] if word in BOOLEANS else self._number(cell)

    def _boolean(self, cell: object) -> str | None:
        if isinstance(cell, str) and cell.strip().lower() in BOOLEANS:
            return cell.strip()
        number = cell if isinstance(cell, bool) else self._as_number(cell)
        if number in (0, 1):
            return "true" if number else "false"
        _require_missing(cell)
        return None

    def _label(self, cell: object) -> float | None:
        if isinstance(cell, str):
            cell = cell.strip().strip("'\"").lower()
            cell = LABELS.get(cell, cell)
        number = float(cell) if isinstance(cell, bool) else self._as_number(cell)
        if number in (0, 1):
            return number
        _require_missing(cell)
        return None

    def _time(self, cell: object) -> float | None:
        time: float | str | date | None = self._as_number(cell)
        if time is None and isinstance(cell, str | date):
            time = cell
        if time is not None:
            if (seconds := self.clock.seconds(time)) is not None:
                return seconds
            if isinstance(time, str) and (orders := readings_of(time.strip())):
                order = self.clock.date_order
                doubt = f"is not {order}" if order else "is ambiguous"
                advice = f"say --dates {' or '.join(map(str, orders))}"
                raise InvalidCell(Problem("not-a-time", f"{doubt} ({advice})"))
        _require_missing(cell)
        return None

    def _category(self, cell: object) -> str | None:
        if isinstance(cell, str):
            return cell.strip()
        if isinstance(cell, bool):
            return "true" if cell else "false"
        if isinstance(cell, float) and math.isfinite(cell):
            return str(cell).removesuffix(".0")
        if isinstance(cell, int | Decimal | date):
            return str(cell)
        _require_missing(cell)
        return None

    def _id(self, cell: object) -> str | None:
        """One text for all spellings of an id. Leading zeros are part of it."""
        if isinstance(cell, bool):
            raise InvalidCell
        is_float = isinstance(cell, float) and math.isfinite(cell)
        text = str(cell) if is_float else self._category(cell) or ""
        is_rounded = False
        if whole := WHOLE_FLOAT.fullmatch(text):
            text, is_rounded = whole[1], _is_rounded_float(whole[1])
        elif SCIENTIFIC.fullmatch(text):
            number = Decimal(text.replace(",", "."))
            if number == int(number):
                text = str(int(number))
                is_rounded = _is_rounded_float(text)
        if is_rounded or ROUNDED.fullmatch(text):
            # Different cards would look like one card.
            lost = "is an id that has lost digits, as in 4.11E+15 (export the column as text)"
            raise InvalidCell(Problem("not-an-id", lost))
        return text

    def _entity(self, cell: object) -> str | None:
        """An id that may be a card number, which people write in groups of digits."""
        if isinstance(cell, str) and cell.strip() in MISSING_ENTITIES:
            return None
        if isinstance(cell, str) and (grouped := CARD_IN_GROUPS.fullmatch(cell.strip())):
            cell = grouped[0].replace(grouped[1], "")
        return self._id(cell)

    def _as_number(self, cell: object) -> float | None:
        if isinstance(cell, str):
            return parse_number(cell, self.decimal)
        if isinstance(cell, bool) or not isinstance(cell, int | float | Decimal):
            return None
        number = float(Decimal(cell))  # An integer that is too large becomes infinite.
        return None if math.isnan(number) else number


def _is_rounded_float(digits: str) -> bool:
    """Whether an id that was written as a float has more digits than the float has kept."""
    return abs(float(digits)) >= EXACT_FLOATS or (
        len(digits) >= 12 and len(digits.rstrip("0")) <= 6
    )


def _require_missing(cell: object) -> None:
    """Refuse a cell unless it stands for a missing value."""
    is_word = isinstance(cell, str) and cell.strip().lower() in MISSING_WORDS
    if not (cell is None or is_word or (isinstance(cell, float) and math.isnan(cell))):
        raise InvalidCell


def _read_each(
    cells: Sequence[Any], read: Callable[[object], Any], wrong_kind: Problem
) -> tuple[list[Any], dict[int, Problem]]:
    def attempt(cell: object) -> Any:
        try:
            return read(cell)
        except InvalidCell as invalid:
            return invalid.problem or wrong_kind

    # Equal cells are read once, unless their types are mixed: in Python, True equals 1 and 1.0.
    types = set(map(type, cells)) - {str, type(None)}
    if len(types) <= 1 and types <= {bool, int, float}:
        known = {cell: attempt(cell) for cell in set(cells)}
        values, outcomes = list(map(known.__getitem__, cells)), list(known.values())
    else:
        values = outcomes = list(map(attempt, cells))
    if Problem not in set(map(type, outcomes)):
        return values, {}
    problems = {at: value for at, value in enumerate(values) if isinstance(value, Problem)}
    return [None if at in problems else value for at, value in enumerate(values)], problems


def _plain_numbers(cells: Cells) -> Floats | None:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiu":
        return np.asarray(cells, np.float64)
    if set(map(type, cells)) <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.array(cells, np.float64)
    return None


def _plain_texts(cells: Cells, kind: ValueKind) -> Texts | None:
    try:
        texts = list(map(str.strip, cells))
    except TypeError:
        return None
    if kind == "entity" and not MISSING_ENTITIES.isdisjoint(texts):
        return None
    # Only an id that begins as a number does can have other spellings. A shop's name has none.
    if (
        kind != "category"
        and _may_need_rewriting(texts, kind)
        and _may_need_rewriting([text for text in set(texts) if text[:1] in NUMBER_STARTS], kind)
    ):
        return None
    return objects(texts)


def _may_need_rewriting(ids: list[str], kind: ValueKind) -> bool:
    joined = f"|{'|'.join(ids)}|"
    return any(sign in joined for sign in (".", ",", " ", "\u00a0", "+", "000000000|")) or (
        kind == "entity" and DASHED_ID.search(joined) is not None
    )
