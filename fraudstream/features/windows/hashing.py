"""Texts as 64 bits, the same in every process. Stored state depends on these functions."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fraudstream.features.windows import kernels
from fraudstream.features.windows.events import Keys

LONGEST_TEXT = 256
"""Only this many characters tell two texts apart."""
COUNTER_DIGITS = 18


def hashed(texts: "Sequence[str | None] | pa.Array") -> Keys:
    """For entities and categories. `None` and the empty text give 0, which means missing."""
    return _hash(texts, digits=0)


def hashed_ids(texts: "Sequence[str | None] | pa.Array") -> Keys:
    """For transaction ids. Ids that differ only in a counter at their end keep its order."""
    return _hash(texts, digits=COUNTER_DIGITS)


def _hash(texts: "Sequence[str | None] | pa.Array", digits: int) -> Keys:
    array = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    if not isinstance(array, pa.Array):
        array = pa.array(array, pa.string())
    array = array if array.type == pa.string() else array.cast(pa.string())
    array = array.fill_null("") if array.null_count else array
    hashes = np.empty(len(array), np.uint64)
    if len(array):
        _, offsets, text = array.buffers()
        edges = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset).astype(np.int64)
        letters = np.frombuffer(memoryview(text or b"").toreadonly(), np.uint8)
        kernels.hash_texts(letters, edges, LONGEST_TEXT, digits, hashes)
    return hashes
