"""What the ledger is fed, a column at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.model.fingerprints import mix

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]
Texts = Sequence[str | None]
"""`None` and the empty text are the same: no value."""

PARTS = 1000
"""Amounts are summed as whole thousandths, so that no sum depends on its order."""
LARGEST_AMOUNT = 1e12
LIVE_RUN = 0
"""The hash of the live feed's run: its messages name none."""
LONGEST_ID = 256
"""Characters that tell two ids apart."""


@dataclass(frozen=True)
class Transactions:
    """In order of arrival. `entities` has a column for each of the spec's; times are seconds."""

    partitions: NDArray[np.integer]
    runs: Texts
    entities: Sequence[Texts]
    times: Floats
    amounts: Floats | None = None

    @classmethod
    def of(cls, batch: Batch, partitions: NDArray[np.integer]) -> Self:
        assert batch.times is not None
        entities = [ids.tolist() for ids in batch.entities.values()]
        return cls(partitions, batch.runs.tolist(), entities, batch.times, batch.amounts)


@dataclass(frozen=True)
class FullOutcomes:
    """In order of arrival. `times` are those of the transactions; a true label is a fraud."""

    runs: Texts
    ids: Texts
    entities: Sequence[Texts]
    times: Floats
    labels: NDArray[np.bool_]
    known_at: Floats
    amounts: Floats | None = None


def hashed(texts: Texts) -> Keys:
    """The same 64 bits in every process; 0 for no value. Stored state depends on them."""
    if len(texts) > 1 and texts[0] == texts[-1] and texts.count(texts[0]) == len(texts):
        return hashed(texts[:1]).repeat(len(texts))
    spellings = [(text or "")[:LONGEST_ID].encode() for text in texts]
    letters = np.frombuffer(b"".join(spellings), np.uint8)
    edges = np.zeros(len(spellings) + 1, np.int64)
    np.fromiter(map(len, spellings), np.int64, len(spellings)).cumsum(out=edges[1:])
    places = np.arange(len(letters)) - edges[:-1].repeat(edges[1:] - edges[:-1])
    sums = np.zeros(len(letters) + 1, np.uint64)
    mix((places << 8 | letters).view(np.uint64)).cumsum(out=sums[1:])
    return np.asarray(np.diff(sums[edges]))


def within(scopes: NDArray[np.integer], keys: Keys) -> Keys:
    """Keys that differ from one scope to the next, and are never 0."""
    return np.maximum(mix(mix(scopes.astype(np.uint64)) + keys), 1)


def in_parts(amounts: Floats | None) -> Integers:
    """A missing amount counts as 0."""
    if amounts is None:
        raise ValueError("this history needs amounts")
    known = np.where(np.isnan(amounts), 0, amounts).clip(-LARGEST_AMOUNT, LARGEST_AMOUNT)
    return np.asarray(np.rint(known * PARTS), np.int64)


def require_finite(*times: Floats) -> None:
    if not all(np.isfinite(each).all() for each in times):
        raise ValueError("history needs a finite time in every row")


Outcomes = FullOutcomes
