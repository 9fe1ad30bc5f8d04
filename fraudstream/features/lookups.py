"""The tables that `lookup` reads. They hold hashes of their keys, and never the keys themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fraudstream.features.spec import LookupTable
from fraudstream.features.windows.events import Floats, Integers, as_numbers

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Lookups:
    def __init__(self, tables: Mapping[str, LookupTable]) -> None:
        # The last entry of each array is for the keys that the table lacks.
        self._tables = {
            name: (
                np.array([*table.keys, np.iinfo(np.int64).max]),
                np.array([*table.values, table.default], np.float64),
            )
            for name, table in tables.items()
        }

    def __call__(self, name: str, *parts: Any) -> Floats:
        known, values = self._tables[name]
        keys = lookup_keys(*parts)
        places = known.searchsorted(keys)
        return values[np.where(known[places] == keys, places, -1)]


def lookup_keys(*parts: Any) -> Integers:
    """One hash for each row's parts. Model files depend on this function.

    A part is a column of numbers or of texts. A text counts as the number that stands for it in
    the feature store, so a key can also be made from a stored transaction.
    """
    keys = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        numbers = part
        if not isinstance(part, np.ndarray):
            from fraudstream.features.windows.hashing import hashed  # numba is slow to import.

            numbers = as_numbers(hashed(part))
        keys ^= np.where(np.isnan(numbers), np.inf, numbers + 0.0).view(np.uint64)
        for _ in range(2):
            keys ^= keys >> np.uint64(32)
            keys *= MULTIPLIER
    return (keys >> np.uint64(11)).astype(np.int64)
