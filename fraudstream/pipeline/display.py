"""A transaction's values as people see them in alerts and reasons. No card number gets through."""

from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.card_numbers import LEAST_AS_A_NUMBER, mask_cards
from fraudstream.batch.schema import BOOLEANS, TEXT_LIMIT, Column, Schema
from fraudstream.batch.times import EPOCH
from fraudstream.messages.alert import Value

SHOWN_SECONDS = (-6.2e10, 2.5e11)
"""The years 1 to 9999."""


def shown(schema: Schema, batch: Batch) -> list[dict[str, Value]]:
    """Each row under its own names: `None` for a gap, a time in ISO form, no card number."""
    by_column = (_shown(column, batch.field(column.name)) for column in schema.columns)
    return [dict(zip(schema.names, row, strict=True)) for row in zip(*by_column, strict=True)]


def _shown(column: Column, values: NDArray[Any]) -> list[Value]:
    if column.kind == "category":
        return [shown_text(text) or None for text in values]
    if column.kind == "boolean":
        return [bool(BOOLEANS[word.lower()]) if word else None for word in values]
    if column.kind == "time":
        moments = (EPOCH + timedelta(seconds=at) for at in values.clip(*SHOWN_SECONDS).tolist())
        return [moment.isoformat().replace("+00:00", "Z") for moment in moments]
    if (np.abs(values) < LEAST_AS_A_NUMBER).all():
        return list(values.tolist())
    return list(map(shown_number, values.tolist()))


def shown_text(text: str) -> str:
    return mask_cards(text[: 2 * TEXT_LIMIT])[:TEXT_LIMIT]


def shown_number(number: float) -> float | None:
    """A huge one keeps six digits: a card number may have strayed into a column of numbers."""
    if abs(number) < LEAST_AS_A_NUMBER:
        return number
    return None if np.isnan(number) else float(f"{number:.6g}")
