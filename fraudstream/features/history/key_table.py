"""A hash table in numpy arrays, read and written a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from fraudstream.features.history.batches import Integers, Keys

FULLEST = 0.5
PROBES = np.arange(1, 9)
"""The neighbours that are searched at once, after a key's own slot."""


class KeyTable:
    """A slot of `rows` for each key. Keys are well-mixed and never 0; an unused slot is zeros."""

    def __init__(self, fields: np.dtype[np.void]) -> None:
        self.keys: Keys = np.zeros(16, np.uint64)
        self.rows: NDArray[np.void] = np.zeros(16, fields)
        self._used = 0

    def __len__(self) -> int:
        return self._used

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.rows.nbytes

    def find(self, keys: Keys) -> Integers:
        """Each key's slot, or an unused one."""
        size = len(self.keys)
        slots = (keys % np.uint64(size)).view(np.int64)
        found = self.keys[slots]
        searching = ((found != keys) & (found != 0)).nonzero()[0]
        while len(searching):
            near = (slots[searching, None] + PROBES) % size
            found = self.keys[near]
            ends = (found == keys[searching, None]) | (found == 0)
            ended = ends.any(axis=1)
            slots[searching] = near[np.arange(len(near)), np.where(ended, ends.argmax(axis=1), -1)]
            searching = searching[~ended]
        return slots

    def claim(self, keys: Keys) -> Integers:
        """The slots of distinct keys, new ones too. Slots that were found earlier may move."""
        if self._used + len(keys) > FULLEST * len(self.keys):
            self.keep(self.keys.nonzero()[0], spare=len(keys))
        slots = self.find(keys)
        waiting = (self.keys[slots] == 0).nonzero()[0]
        self._used += len(waiting)
        while len(waiting):
            self.keys[slots[waiting]] = keys[waiting]  # of those that want one slot, one gets it
            waiting = waiting[self.keys[slots[waiting]] != keys[waiting]]
            slots[waiting] = self.find(keys[waiting])
        return slots

    def keep(self, slots: Integers, spare: int = 0) -> None:
        """Forget all other keys."""
        keys, rows = self.keys[slots], self.rows[slots]
        size = int((1.5 * len(keys) + spare) / FULLEST) + 16
        self.keys, self.rows = np.zeros(size, np.uint64), np.zeros(size, rows.dtype)
        self._used = 0
        self.rows[self.claim(keys)] = rows
