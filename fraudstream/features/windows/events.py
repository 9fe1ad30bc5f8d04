"""What the window store is given, a column at a time. Times are in seconds."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Events:
    """Transactions. Each entry of `keys` and `values` is a slot: a column that the caller names."""

    times: Floats
    ids: Keys
    """From `hashed_ids`. An event with id 0 is never a repeat, and never genuine by default."""
    keys: Mapping[str, Keys] = field(default_factory=dict)
    """From `hashed`, with 0 for a missing value."""
    values: Mapping[str, Floats] = field(default_factory=dict)
    """With NaN for a missing value."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Integers | Flags) -> "Events":
        keys = {name: column[rows] for name, column in self.keys.items()}
        values = {name: column[rows] for name, column in self.values.items()}
        return Events(self.times[rows], self.ids[rows], keys, values)

    @staticmethod
    def concat(batches: Iterable["Events"]) -> Iterator["Events"]:
        """Join the neighbouring batches that have the same slots."""
        for (keys, values), group in groupby(batches, lambda b: (list(b.keys), list(b.values))):
            parts = list(group)
            yield Events(
                np.concatenate([part.times for part in parts]),
                np.concatenate([part.ids for part in parts]),
                {name: np.concatenate([part.keys[name] for part in parts]) for name in keys},
                {name: np.concatenate([part.values[name] for part in parts]) for name in values},
            )


@dataclass(frozen=True)
class Outcomes:
    """Labels of transactions; true is a fraud. The optional parts describe the transactions."""

    ids: Keys
    labels: Flags
    known_at: Floats
    times: Floats | None = None
    keys: Mapping[str, Keys] = field(default_factory=dict)
    values: Mapping[str, Floats] = field(default_factory=dict)


def as_numbers(keys: Keys) -> Floats:
    """The 53 bits of each hash that a float can hold, or NaN for a missing value."""
    return np.where(keys == 0, np.nan, keys >> np.uint64(11))
