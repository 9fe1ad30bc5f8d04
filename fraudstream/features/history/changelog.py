"""One run's transactions on one partition, as records for a compacted topic.

A key is a version, the run's hash and a chunk's number. A sealed chunk holds `CHUNK` events in
order of arrival. The head, which is rewritten, holds the clock and the events not yet sealed.
"""

import heapq
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.errors import FraudstreamError
from fraudstream.features.history.spec import HistorySpec

VERSION = 1
CHUNK = 256
WITNESSES = 4
"""The clock is the earliest median time of this many latest chunks: stray times cannot move it."""

EVENT = np.dtype([("card", "<u8"), ("time", "<f8"), ("amount", "<i8")])
KEY = struct.Struct(">BQq")
HEAD = -1
HEADER = struct.Struct(f"<qqd{WITNESSES}d")

Events = NDArray[np.void]


class Change(NamedTuple):
    """A record of the state topic. Without a value it is a tombstone."""

    partition: int
    key: bytes
    value: bytes | None


class Changelog:
    """Keeps no sealed event but those that lie far ahead of their chunk, and outlive it."""

    def __init__(self, spec: HistorySpec, run: int, scope: int) -> None:
        self._spec, self._run = spec, run
        self.scope = scope
        """Sets this journal's cards apart in memory."""
        self.floor = -np.inf
        """Events up to this time have expired."""
        self.last_used = 0
        self._sealed = 0
        self._medians = [-np.inf] * WITNESSES
        self._open = b""
        self._expiries: list[tuple[float, int, bytes]] = []

    def append(self, events: Events, last_used: int, horizon: float) -> dict[bytes, bytes | None]:
        """Gives the records that change. The clock does not pass the `horizon`."""
        changes: dict[bytes, bytes | None] = {}
        content, size = self._open + events.tobytes(), CHUNK * EVENT.itemsize
        whole = len(content) - len(content) % size
        for at in range(0, whole, size):
            chunk = changes[self._key(self._sealed)] = content[at : at + size]
            self._medians = [*self._medians[1:], self._schedule(self._sealed, chunk)]
            self._sealed += 1
            kept = self._spec.longest + self._spec.windows[0]
            clock = min(*self._medians, horizon)
            self.floor = max(self.floor, float(np.nextafter(clock - kept, -np.inf)))
            while self._expiries and self._expiries[0][0] <= self.floor:
                _, number, ahead = heapq.heappop(self._expiries)
                changes[self._key(number)] = ahead or None
                if ahead:
                    self._schedule(number, ahead)
        self._open, self.last_used = content[whole:], last_used
        header = HEADER.pack(last_used, self._sealed, self.floor, *self._medians)
        return changes | {self._key(HEAD): header + self._open}

    def tombstones(self) -> dict[bytes, bytes | None]:
        numbers = [HEAD, *(number for _, number, _ in self._expiries)]
        return dict.fromkeys(map(self._key, numbers))

    def restore(self, chunks: dict[int, bytes]) -> Events:
        """Go on from these values, by number. Gives their events in order of arrival."""
        head = chunks.get(HEAD, b"")
        numbers = sorted(chunks.keys() - {HEAD})
        contents = [*(chunks[number] for number in numbers), head[HEADER.size :]]
        if len(head) < HEADER.size or any(len(each) % EVENT.itemsize for each in contents):
            raise _unreadable("a record is missing or cut short")
        self.last_used, self._sealed, self.floor, *self._medians = HEADER.unpack_from(head)
        self._open = contents[-1]
        for number in numbers:
            self._schedule(number, chunks[number])
        return np.frombuffer(b"".join(contents), EVENT)

    def _key(self, number: int) -> bytes:
        return KEY.pack(VERSION, self._run, number)

    def _schedule(self, number: int, chunk: bytes) -> float:
        """Note when the chunk expires. Gives its median time."""
        events = np.frombuffer(chunk, EVENT)
        times = events["time"]
        median = float(np.sort(times)[len(times) // 2])
        ahead = times > median + self._spec.longest
        expiry = float(times[~ahead].max())
        heapq.heappush(self._expiries, (expiry, number, events[ahead].tobytes()))
        return median


def read_key(key: bytes) -> tuple[int, int]:
    """The run's hash and the chunk's number."""
    if len(key) != KEY.size or key[0] != VERSION:
        raise _unreadable(f"a record is not of format {VERSION}")
    _, run, number = KEY.unpack(key)
    return run, number


def _unreadable(cause: str) -> FraudstreamError:
    return FraudstreamError(
        f"the cards' stored history cannot be read, as {cause}: "
        "use the version of fraudstream that wrote it, or score under a new --group"
    )
