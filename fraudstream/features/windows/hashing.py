"""Texts as 64 bits, the same in every process. Stored state depends on these functions."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_texts, text_scalar
from fraudstream.batch.batch import Texts
from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Integers, Keys

LONGEST_TEXT = 256
"""Only this many characters tell two texts apart."""
COUNTER_DIGITS = 18

Hashed: TypeAlias = "Sequence[str | None] | Texts | pa.Array"


def hashed(texts: Hashed) -> Keys:
    """For entities and categories. `None` and the empty text give 0, which means missing."""
    return _hash(texts, digits=0)


def hashed_ids(texts: Hashed) -> Keys:
    """For transaction ids. Ids that differ only in a counter at their end keep its order."""
    return _hash(texts, digits=COUNTER_DIGITS)


def _hash(texts: Hashed, digits: int) -> Keys:
    hashes = np.empty(len(texts), np.uint64)
    if len(texts):
        kernels.hash_texts(*_letters(texts), LONGEST_TEXT, digits, hashes)
    return hashes


def _letters(texts: Hashed) -> tuple[NDArray[np.uint8], Integers]:
    """The UTF-8 bytes of all texts in a row, and the edges between the texts."""
    if isinstance(texts, pa.ChunkedArray):
        return _letters(texts.combine_chunks())
    if isinstance(texts, pa.Array):
        array = texts if texts.type == pa.string() else texts.cast(pa.string())
        array = array.fill_null(text_scalar("")) if array.null_count else array
        _, offsets, data = array.buffers()
        edges = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset).astype(np.int64)
        return np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), edges
    listed: Any = texts.tolist() if isinstance(texts, np.ndarray) else [t or "" for t in texts]
    joined = "".join(listed)
    if not joined.isascii():
        return _letters(from_texts(listed))
    edges = np.zeros(len(listed) + 1, np.int64)
    np.fromiter(map(len, listed), np.int64, len(listed)).cumsum(out=edges[1:])
    return np.frombuffer(joined.encode(), np.uint8), edges
