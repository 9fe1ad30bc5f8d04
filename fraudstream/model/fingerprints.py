"""Recognises rows by their content, in 26 bits a row, without keeping their values."""

import base64
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

_LOW_BYTES = 3
_LOW_BITS = 8 * _LOW_BYTES
"""A set mistakes one foreign fingerprint in 2**24 for its own, whatever its size."""

Times = NDArray[np.float64] | None
"""If given, the same inputs in another second are another row."""


def fingerprints(inputs: NDArray[np.float32], times: Times = None) -> NDArray[np.uint64]:
    """A hash of each row that survives saving its values with fewer digits.

    Values are rounded on a scale that is linear near zero and logarithmic beyond. A wide row is
    distinctive even when rounded coarsely (to under 1%); a narrow one keeps more digits.
    """
    steps = 2 ** min(max(128 // max(inputs.shape[1], 1), 7), 16)
    hashes = np.zeros(len(inputs), np.uint64)
    if times is not None:
        hashes = mix(np.floor(times).view(np.uint64))
    for column in inputs.T:
        scaled = np.arcsinh(4 * np.nan_to_num(column).astype(np.float64))
        hashes = mix(hashes + np.rint(scaled * steps).astype(np.int64).view(np.uint64))
    return hashes


def mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """One round of SplitMix64."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


@dataclass(frozen=True)
class RowSet:
    """A set of at least one row: n fingerprints, reduced to below n * 2**24 and sorted."""

    keys: NDArray[np.uint64]

    @classmethod
    def of(cls, inputs: NDArray[np.float32], times: Times = None) -> Self:
        distinct = np.unique(fingerprints(inputs, times))
        return cls(np.sort(distinct % np.uint64(len(distinct) << _LOW_BITS)))

    def contains(self, inputs: NDArray[np.float32], times: Times = None) -> NDArray[np.bool_]:
        wanted = fingerprints(inputs, times) % np.uint64(len(self.keys) << _LOW_BITS)
        found: NDArray[np.bool_] = (
            self.keys.take(np.searchsorted(self.keys, wanted), mode="clip") == wanted
        )
        return found

    def encode(self) -> str:
        """Elias-Fano coding: each key's low bytes, then the gaps between high parts in unary."""
        count = len(self.keys)
        low = self.keys.astype("<u8").view(np.uint8).reshape(count, 8)[:, :_LOW_BYTES]
        high = np.zeros(2 * count, np.bool_)
        high[(self.keys >> np.uint64(_LOW_BITS)).astype(np.int64) + np.arange(count)] = True
        parts = (low.tobytes(), np.packbits(high).tobytes())
        return " ".join(base64.b64encode(part).decode() for part in parts)

    @classmethod
    def decode(cls, text: str) -> Self:
        """Undo `encode`. Raises `ValueError` on other text."""
        low, high = (np.frombuffer(base64.b64decode(part), np.uint8) for part in text.split(" "))
        ones = np.flatnonzero(np.unpackbits(high))
        count = len(ones)
        if count == 0:
            raise ValueError("the set is empty")
        padded = np.zeros((count, 8), np.uint8)
        padded[:, :_LOW_BYTES] = low.reshape(count, _LOW_BYTES)
        high_parts = (ones - np.arange(count)).astype(np.uint64) << np.uint64(_LOW_BITS)
        return cls(high_parts | padded.view("<u8").ravel())
