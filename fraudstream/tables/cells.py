"""Hands a file's columns to the validation, and guesses what kind of values a column holds."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_numpy, text_scalar, to_numpy, to_texts
from fraudstream.batch.card_numbers import ID_SHARE, mask_cards
from fraudstream.batch.numbers import THOUSANDS_OR_FRACTION, parse_number
from fraudstream.batch.validation import MISSING_WORDS, Problem, Validator, ValueKind

TIMESTAMP = pa.timestamp("us")
NOT_A_NUMBER = from_numpy(np.array([np.nan]))[0]
MILLION = from_numpy(np.array([1e6]))[0]
SAMPLE_ROWS = 200
"""The kind of a column is inferred from this many cells."""
LONG_DIGITS = re.compile(r"\d{12,}")
EXACT_FLOAT32 = 2**24
"""From here on, a float32 cannot hold every whole number, so different ids become one."""
ROUNDED_TO_FLOAT32 = Problem(
    "not-an-id", "is an id that has lost digits as a float32 (store the column as text or integers)"
)

Problems = dict[int, str]
"""What is wrong with each bad cell, by its index in the column."""


class Kind(Enum):
    NUMBER = auto()
    BINARY = auto()
    EPOCH = auto()
    TIMESTAMP = auto()
    LABEL = auto()
    ID = auto()
    ENTITY = auto()
    BOOLEAN = auto()
    TEXT = auto()
    DIGITS = auto()
    """Numbers with too many digits to be a quantity. They are read as text."""
    BLANK = auto()
    """All cells that were looked at are empty."""
    NESTED = auto()
    """Objects and arrays. A format hands such a column over unchanged, and it is not validated."""


VALUE_KINDS: dict[Kind, ValueKind] = {
    Kind.NUMBER: "number",
    Kind.BINARY: "binary",
    Kind.EPOCH: "time",
    Kind.TIMESTAMP: "time",
    Kind.LABEL: "label",
    Kind.ID: "id",
    Kind.ENTITY: "entity",
    Kind.BOOLEAN: "boolean",
}
"""Any other column is read as a category."""


def convert(
    cells: pa.Array, kind: Kind, validator: Validator, *, optional: bool
) -> tuple[NDArray[Any], Problems]:
    """The column as a batch holds it, and a sentence about each bad cell."""
    raw = raw_cells(cells, kind, validator.decimal)
    value_kind = VALUE_KINDS.get(kind, "category")
    values, problems = validator.convert(raw, value_kind, optional=optional)
    if kind in (Kind.ID, Kind.ENTITY) and cells.type == pa.float32():
        rounded = np.flatnonzero(np.abs(raw) >= EXACT_FLOAT32).tolist()
        problems |= dict.fromkeys(rounded, ROUNDED_TO_FLOAT32)
        values[rounded] = ""
    texts = as_texts(cells).to_pylist() if problems else []
    return values, {
        at: f"{mask_cards(texts[at])[:40]!r} {problem.complaint}"
        if texts[at]
        else problem.complaint.replace("is missing", "empty")
        for at, problem in problems.items()
    }


def raw_cells(cells: pa.Array, kind: Kind, decimal: str) -> NDArray[Any]:
    """Numbers or timestamps where Arrow can read the whole column as such, and otherwise text."""
    is_float = pa.types.is_floating(cells.type)
    wants_numbers = kind in (Kind.NUMBER, Kind.BINARY, Kind.EPOCH, Kind.LABEL)
    if is_float or (wants_numbers and pa.types.is_integer(cells.type)):
        numbers = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
        return to_numpy(pc.coalesce(numbers, NOT_A_NUMBER) if cells.null_count else numbers)
    if kind is Kind.TIMESTAMP and not cells.null_count and not is_numeric(cells.type):
        for arrow_type in (TIMESTAMP, pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                moments = cells.cast(arrow_type, safe=not pa.types.is_temporal(cells.type))
                return to_numpy(moments.cast(pa.int64())).view("datetime64[us]")
    texts = as_texts(cells)
    if wants_numbers and decimal == ".":
        with suppress(pa.ArrowInvalid):
            return to_numpy(texts.cast(pa.float64()))
    return to_texts(texts)


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell.lower() not in MISSING_WORDS]


def kind_of_cells(cells: Sequence[str], decimal: str) -> Kind:
    """Infer the kind of cells that are not empty. A few words among numbers are bad cells."""
    if not cells:
        return Kind.BLANK
    numbers = sum(
        parse_number(cell, decimal) is not None or THOUSANDS_OR_FRACTION.fullmatch(cell) is not None
        for cell in cells
    )
    if numbers <= len(cells) / 2:
        return Kind.TEXT
    long = sum(LONG_DIGITS.fullmatch(cell) is not None for cell in cells)
    return Kind.DIGITS if long > ID_SHARE * len(cells) else Kind.NUMBER


def as_texts(cells: pa.Array) -> pa.Array:
    if pa.types.is_duration(cells.type):
        microseconds = cells.cast(pa.duration("us"), safe=False).cast(pa.int64())
        cells = pc.divide(microseconds.cast(pa.float64(), safe=False), MILLION)
    if pa.types.is_floating(cells.type):  # Whole numbers are shown without an exponent.
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    return pc.utf8_trim_whitespace(pc.coalesce(cells.cast(pa.string()), text_scalar("")))


def row_text(columns: Iterable[pa.Array], row: int) -> str:
    """One row as a line of text, without its objects and arrays."""
    cells = (column[row : row + 1] for column in columns if not pa.types.is_nested(column.type))
    return ",".join(as_texts(cell)[0].as_py() for cell in cells)


def is_numeric(arrow_type: pa.DataType) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(check(arrow_type) for check in checks)
