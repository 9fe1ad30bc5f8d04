"""Moves values between Arrow, which has nulls, and numpy, whose calls cost much less.

During evaluation, numbers, times and booleans are numpy floats with NaN for null.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fraudstream.batch.arrays import from_numpy
from fraudstream.expressions.tree import ExpressionKind

Mask = NDArray[np.bool_]
FLOAT_KINDS = ("number", "time", "boolean")


def _bits(array: pa.Array, index: int) -> Mask:
    """Unpack one of the array's bitmaps: 0 is its validity, and 1 holds boolean values."""
    packed = np.frombuffer(array.buffers()[index] or b"", np.uint8)
    bits = np.unpackbits(packed, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)


def is_null(array: pa.Array) -> Mask:
    return ~_bits(array, 0) if array.null_count else np.zeros(len(array), np.bool_)


def is_true(booleans: Any) -> Mask:
    if isinstance(booleans, np.ndarray):
        return booleans
    return _bits(booleans, 1) & _bits(booleans, 0) if booleans.null_count else _bits(booleans, 1)


def to_floats(array: pa.Array) -> NDArray[np.float64]:
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    values = np.frombuffer(array.buffers()[1] or b"", np.float64, array.offset + len(array))
    values = values[array.offset :]
    return np.where(_bits(array, 0), values, np.nan) if array.null_count else values


def from_arrow(array: Any, kind: ExpressionKind) -> Any:
    """What the caller gave, in the form that evaluation uses for this kind."""
    if kind == "any":
        return array
    if isinstance(array, np.ndarray):
        return array.astype(np.float64, copy=False)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if kind in FLOAT_KINDS:
        return to_floats(array)
    return array if array.type == pa.string() else array.cast(pa.string())


def to_arrow(values: Any, kind: ExpressionKind) -> Any:
    if kind not in FLOAT_KINDS:
        return values
    array = from_numpy(values == 1 if kind == "boolean" else values)
    validity = from_numpy(~np.isnan(values)).buffers()[1]
    return pa.Array.from_buffers(array.type, len(array), [validity, array.buffers()[1]])
