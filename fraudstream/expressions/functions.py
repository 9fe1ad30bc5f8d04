"""The functions of the language. A new function is one line in one of the two tables.

Numbers and times are numpy floats, with NaN for null. Text is an Arrow array.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fraudstream.batch.arrays import text_scalar
from fraudstream.expressions.tree import ExpressionKind
from fraudstream.expressions.vectors import to_floats

EARTH_RADIUS_KM = 6371.0088
NO_TEXT = text_scalar("")


@dataclass(frozen=True)
class Function:
    """A signature and its computation. A result of "any" has the kind of the "value" arguments.

    `parameters` are separated by spaces. `?` marks an optional one, and `...` one that repeats.
    Each is a kind, or one of these:

    - value: any kind, which all such arguments share.
    - key: a value that is compared as ids are. entity: a key, or several in parentheses.
    - part: a number or a text, as a part of the key of a lookup table.
    - window, n, quartile, list, table, pattern, position, count: a constant. See `checking`.
    """

    parameters: str
    result: ExpressionKind
    compute: Callable[..., Any] | None = None


def _finite(compute: Callable[..., Any]) -> Callable[..., Any]:
    """Make the result null where it would be infinite, as it is after a division by zero."""

    def finite(*numbers: Any) -> Any:
        result = compute(*numbers)
        result[np.isinf(result)] = np.nan
        return result

    return finite


def _round(number: Any, digits: int = 0) -> Any:
    """Halves are rounded away from zero, as in SQL."""
    scale = 10.0 ** min(digits, 15)
    return np.copysign(np.floor(np.abs(number) * scale + 0.5), number) / scale


def _power(base: Any, exponent: Any) -> Any:
    return np.where(np.isnan(base + exponent), np.nan, np.power(base, exponent))


def _distance_km(*degrees: Any) -> Any:
    lat1, lon1, lat2, lon2 = map(np.radians, degrees)
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + across
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))


def _substr(text: Any, start: int, count: int = 2**30) -> Any:
    return pc.utf8_slice_codeunits(text, start - 1, start - 1 + count)


def _right(text: Any, count: int) -> Any:
    return pc.utf8_slice_codeunits(text, -count, 2**30 if count else 0)


def _replace(text: Any, old: str, new: str) -> Any:
    return pc.replace_substring(text, old, new) if old else text


def _split_part(text: Any, separator: str, n: int) -> Any:
    """The nth part, or empty text if there are fewer parts."""
    if not separator:
        return text if n == 1 else _substr(text, 1, 0)
    parts = pc.list_slice(pc.split_pattern(text, separator, max_splits=n), n - 1, n)
    return pc.binary_join(parts, NO_TEXT)


def _like(text: Any, pattern: str, ignore_case: bool = False) -> Any:
    return pc.match_like(text, pattern.replace("\\", "\\\\"), ignore_case=ignore_case)


FUNCTIONS = {
    "+": Function("number number", "number", _finite(np.add)),
    "-": Function("number number", "number", _finite(np.subtract)),
    "*": Function("number number", "number", _finite(np.multiply)),
    "/": Function("number number", "number", _finite(np.divide)),
    "%": Function("number number", "number", np.fmod),
    "NEG": Function("number", "number", np.negative),
    "||": Function("text text", "text", lambda a, b: pc.binary_join_element_wise(a, b, NO_TEXT)),
    "AND": Function("boolean boolean...", "boolean"),
    "OR": Function("boolean boolean...", "boolean"),
    "NOT": Function("boolean", "boolean"),
    "LIKE": Function("text pattern", "boolean", _like),
    "ILIKE": Function("text pattern", "boolean", lambda text, like: _like(text, like, True)),
    "coalesce": Function("value value...", "any"),
    "nullif": Function("value value", "any"),
    "in_list": Function("id list", "boolean"),
    "lookup": Function("table part...", "number"),
    "abs": Function("number", "number", np.abs),
    "round": Function("number count?", "number", _finite(_round)),
    "floor": Function("number", "number", np.floor),
    "ceil": Function("number", "number", np.ceil),
    "sqrt": Function("number", "number", np.sqrt),
    "ln": Function("number", "number", _finite(np.log)),
    "log10": Function("number", "number", _finite(np.log10)),
    "exp": Function("number", "number", _finite(np.exp)),
    "power": Function("number number", "number", _finite(_power)),
    "least": Function("number number...", "number", lambda *numbers: reduce(np.fmin, numbers)),
    "greatest": Function("number number...", "number", lambda *numbers: reduce(np.fmax, numbers)),
    "lower": Function("text", "text", pc.utf8_lower),
    "upper": Function("text", "text", pc.utf8_upper),
    "trim": Function("text", "text", pc.utf8_trim_whitespace),
    "length": Function("text", "number", lambda text: to_floats(pc.utf8_length(text))),
    "substr": Function("text position count?", "text", _substr),
    "left": Function("text count", "text", lambda text, count: _substr(text, 1, count)),
    "right": Function("text count", "text", _right),
    "replace": Function("text pattern pattern", "text", _replace),
    "split_part": Function("text pattern position", "text", _split_part),
    "hour": Function("time", "number", lambda time: np.floor(time / 3600) % 24),
    "weekday": Function("time", "number", lambda time: (np.floor(time / 86400) + 3) % 7),
    "seconds_between": Function("time time", "number", lambda start, end: end - start),
    "distance_km": Function("number number number number", "number", _distance_km),
}

STATEFUL_FUNCTIONS = {
    "window_count": Function("entity window", "number"),
    "window_sum": Function("number entity window", "number"),
    "window_avg": Function("number entity window", "number"),
    "window_max": Function("number entity window", "number"),
    "window_distinct": Function("key entity window", "number"),
    "previous": Function("value entity n?", "any"),
    "seconds_since": Function("entity n?", "number"),
    "recent_quartile": Function("number entity window quartile", "number"),
    "recent_max": Function("number entity window", "number"),
    "seconds_since_outlier": Function("number entity window", "number"),
    "recent_outliers": Function("number entity window", "number"),
    "known_outcomes": Function("entity window", "number"),
    "known_frauds": Function("entity window", "number"),
    "fraud_rate": Function("entity window", "number"),
    "fraud_avg": Function("number entity window", "number"),
    "frauds_in_a_row": Function("entity window", "number"),
    "seconds_of_frauds_in_a_row": Function("entity window", "number"),
    "seconds_since_fraud": Function("entity window", "number"),
    "seconds_since_genuine": Function("entity window", "number"),
}
"""The caller computes these. Each call reaches it as a `WindowCall`."""
