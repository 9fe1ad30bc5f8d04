"""Arrow arrays to and from numpy and Python.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas wherever it is installed, which takes
longer than scoring a small file does. These conversions share buffers instead.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    """A read-only view of numbers that have no nulls."""
    if isinstance(array, pa.ChunkedArray):
        if not array.num_chunks:
            return np.empty(0, array.type.to_pandas_dtype())
        array = array.chunk(0) if array.num_chunks == 1 else pa.concat_arrays(array.chunks)
    return np.from_dlpack(array)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """The numbers or booleans of a one-dimensional array."""
    stored = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffer = pa.py_buffer(np.ascontiguousarray(stored))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_texts(texts: Iterable[str]) -> pa.Array:
    cells = texts.tolist() if isinstance(texts, np.ndarray) else list(texts)
    joined = "".join(cells)
    sizes = map(len, cells if joined.isascii() else map(str.encode, cells))
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.fromiter(sizes, np.int32, len(cells)).cumsum(out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers)


def to_texts(array: pa.Array) -> NDArray[np.object_]:
    """Strings that have no nulls. Equal cells share one string."""
    coded = array.dictionary_encode()
    texts: NDArray[np.object_] = np.array(coded.dictionary.to_pylist(), object)
    return texts.take(to_numpy(coded.indices))


def from_column(values: NDArray[Any]) -> pa.Array:
    """A column of numbers, strings or timestamps in microseconds. Masked numbers become null."""
    if hasattr(values, "mask"):
        present = pa.py_buffer(np.packbits(~values.mask, bitorder="little"))
        array = from_numpy(np.asarray(values))
        return pa.Array.from_buffers(array.type, len(array), [present, array.buffers()[1]])
    if values.dtype.kind == "M":
        return from_numpy(values.view(np.int64)).cast(pa.timestamp("us"))
    return from_texts(values) if values.dtype == object else from_numpy(values)


def text_scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]
