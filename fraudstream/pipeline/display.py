"""A transaction's values as people see them in alerts and reasons. No card number gets through."""

import math
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.card_numbers import LEAST_AS_A_NUMBER, mask_cards
from fraudstream.batch.schema import BOOLEANS, TEXT_LIMIT, Column, Schema
from fraudstream.batch.times import shown_time
from fraudstream.messages.alert import Value


def shown(schema: Schema, batch: Batch) -> list[dict[str, Value]]:
    """Each row's values by column name. A missing value is `None`, and a time is in ISO form."""
    by_column = (_shown(column, batch.field(column.name)) for column in schema.columns)
    return [dict(zip(schema.names, row, strict=True)) for row in zip(*by_column, strict=True)]


def _shown(column: Column, values: NDArray[Any]) -> list[Value]:
    if column.kind == "category":
        return [shown_text(text) or None for text in values]
    if column.kind == "boolean":
        return [bool(BOOLEANS[word.lower()]) if word else None for word in values]
    if column.kind == "time":
        return list(map(shown_time, values.tolist()))
    # Most batches have few alerts, and for those a loop is quicker than calls to numpy.
    return [n if abs(n) < LEAST_AS_A_NUMBER else shown_number(n) for n in values.tolist()]


def shown_text(text: str) -> str:
    return _masked(text[: 2 * TEXT_LIMIT])


@lru_cache(maxsize=4096)
def _masked(text: str) -> str:
    """The same categories and entities come up in alert after alert."""
    return mask_cards(text)[:TEXT_LIMIT]


def shown_number(number: float) -> float | None:
    """A huge number is rounded to six digits, because it may be a card number."""
    if abs(number) < LEAST_AS_A_NUMBER:
        return number
    return None if math.isnan(number) else float(f"{number:.6g}")
