"""The lists that `in_list` looks in."""

import io
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError

MAX_VALUES = 1_000_000
MAX_BYTES = 100 * 1024 * 1024
LINES_AT_ONCE = 1000
MAX_FILTER_BITS = 1 << 25

Hashes = NDArray[np.int64]


class ValueList:
    """A set of ids. It holds them as 64-bit hashes, which are valid only in this process."""

    def __init__(
        self, content: bytes, path: Path, pause: Callable[[], object] = lambda: None
    ) -> None:
        """Raises `FraudstreamError` with the line that is wrong.

        `pause` is called after each small step, so that the caller can let other threads run.
        """
        self.content = content
        if content.count(b"\n") + (not content.endswith(b"\n")) > 2 * MAX_VALUES:
            raise _too_long(path)
        lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig")
        parts, first_line = [np.empty(0, np.int64)], 1
        try:
            while some := list(islice(lines, LINES_AT_ONCE)):
                parts.append(hash_ids(_read_ids(some, path, first_line)))
                first_line += len(some)
                pause()
        except UnicodeDecodeError:
            raise FraudstreamError(f"{path} is not UTF-8 text. Save the file as UTF-8.") from None
        self._hashes = np.sort(np.concatenate(parts))
        if len(self._hashes) > MAX_VALUES:
            raise _too_long(path)
        # Most ids are not on the list. One bit for the end of each hash tells so without a search.
        bits = np.zeros(min(MAX_FILTER_BITS, 256 << len(self).bit_length()), np.bool_)
        self._mask = len(bits) - 1
        bits[self._hashes & self._mask] = True
        self._filter = np.packbits(bits, bitorder="little")

    def __len__(self) -> int:
        return len(self._hashes)

    def holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        places = hashes & self._mask
        found: NDArray[np.bool_] = self._filter.take(places >> 3) >> (places & 7) & 1 == 1
        if len(candidates := hashes[found]):
            nearest = self._hashes.take(self._hashes.searchsorted(candidates), mode="clip")
            found[found.nonzero()] = nearest == candidates
        return found


def hash_ids(ids: Sequence[str | None]) -> Hashes:
    return np.fromiter(map(hash, ids), np.int64, len(ids))


def read_list_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise FraudstreamError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise FraudstreamError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    return content


def _read_ids(lines: list[str], path: Path, first_line: int) -> list[str]:
    """A comment needs a space after its `#`, because a value such as `#1 Pizza` is possible."""
    cells = ["" if line.startswith(("# ", "#\n")) else line for line in lines]
    ids, problems = Validator().convert(cells, "entity", optional=True)
    for at, problem in problems.items():
        raise FraudstreamError(f"{path}, line {first_line + at}: The value {problem.complaint}.")
    return list(filter(None, ids.tolist()))


def _too_long(path: Path) -> FraudstreamError:
    return FraudstreamError(
        f"{path} is longer than the limit of {MAX_VALUES:,} values. Split it into two lists."
    )
