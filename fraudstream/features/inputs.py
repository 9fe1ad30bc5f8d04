"""Turns a batch's fields into a model's inputs."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, NumberFields, Texts, is_missing
from fraudstream.batch.numbers import parse_number
from fraudstream.batch.schema import BOOLEANS, Column, Schema

HOUR, DAY = 3600, 86_400
WEEKDAY_OF_EPOCH = 3

Inputs = NDArray[np.float32]


def to_inputs(schema: Schema, batch: Batch, history: Inputs | None = None) -> Inputs:
    """The C-contiguous `[rows, inputs]` matrix: the schema's inputs, then the history features."""
    fields = batch.fields
    is_ready = isinstance(fields, NumberFields) and fields.names == schema.names
    if is_ready and history is None:
        return cast(NumberFields, fields).as_float32
    width = len(schema.inputs)
    inputs = np.zeros((len(batch), width + (0 if history is None else history.shape[1])), "f4")
    for column, span in zip(schema.columns, schema.spans, strict=True):
        _write(column, batch.field(column.name), inputs[:, span])
    if history is not None:
        inputs[:, width:] = history
    return inputs


def truths(words: Texts) -> NDArray[np.float64]:
    """1 or 0, and NaN for what is no word for either."""
    found = map(BOOLEANS.get, map(str.lower, words), repeat(np.nan))
    return np.fromiter(found, np.float64, len(words))


def folded(category: str) -> str:
    """The same for any letter case and Unicode form."""
    return unicodedata.normalize("NFKC", category).casefold()


def _write(column: Column, values: NDArray[Any], inputs: NDArray[np.float32]) -> None:
    if column.kind == "category":
        by_spelling = {text: _place(text, column.categories) for text in set(values)}
        found = np.fromiter(map(by_spelling.__getitem__, values), np.intp, len(values))
        known = np.flatnonzero(found >= 0)
        inputs[known, found[known]] = 1
    elif column.kind == "time":
        parts = {"hour": values // HOUR % 24, "weekday": (values // DAY + WEEKDAY_OF_EPOCH) % 7}
        for place, part in enumerate(column.parts):
            inputs[:, place] = parts[part]
    else:
        values = truths(values) if column.kind == "boolean" else values
        inputs[:, 0] = (
            np.where(np.isnan(values), column.fill, values) if column.optional else values
        )
    if column.marks_missing:
        inputs[:, -1] = is_missing(values)


def _place(text: str, categories: tuple[str, ...]) -> int:
    """Which category a text is, or -1."""
    place = _places(categories).get(folded(text))
    return _place_by_value(text, categories) if place is None else place


@lru_cache(maxsize=1024)
def _places(categories: tuple[str, ...]) -> dict[str, int]:
    return {folded(category): place for place, category in enumerate(categories)}


def _place_by_value(text: str, categories: Sequence[str]) -> int:
    """The commonest category that is the same number or boolean, or -1. JSON sends `007` as 7."""
    if text in ("true", "false"):
        same = (BOOLEANS.get(category.lower()) == BOOLEANS[text] for category in categories)
    elif (number := parse_number(text)) is not None:
        same = (parse_number(category) == number for category in categories)
    else:
        return -1
    return next((place for place, is_same in enumerate(same) if is_same), -1)
