"""The blocks of the changelog that one scorer writes, joins and deletes."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fraudstream.features.windows import changelog
from fraudstream.features.windows.events import Events, Integers
from fraudstream.kafka.interface import Offsets

BLOCK_BYTES = 256 << 10
SMALL_BLOCK_ROWS = 512
SMALL_BLOCKS = 32
"""A slow feed writes a block for every few transactions. This many small blocks are joined."""


class Change(NamedTuple):
    partition: int
    """The partition of the transactions that the record is about."""
    key: bytes
    value: bytes | None


class ChangelogBlock(NamedTuple):
    partition: int
    run: int
    latest: float


def block_rows(events: Events, size_limit: int) -> int:
    row_bytes = 8 * (2 + len(events.keys) + len(events.values))
    return max(1, min(BLOCK_BYTES, size_limit // 2) // row_bytes)


def cut(events: Events, size_limit: int) -> Iterator[slice]:
    """The rows of each block."""
    rows = block_rows(events, size_limit)
    return (slice(start, start + rows) for start in range(0, len(events), rows))


class OwnBlocks:
    """Knows the blocks of the partitions that this scorer owns."""

    def __init__(self, size_limit: int) -> None:
        self._size_limit = size_limit
        self._blocks: dict[tuple[int, bytes], ChangelogBlock] = {}
        self._small: dict[tuple[int, int], dict[bytes, Events]] = defaultdict(dict)
        self._unwritten: dict[tuple[int, int], list[tuple[Integers, Events]]] = defaultdict(list)
        self._obsolete: deque[tuple[Offsets, list[Change], dict[int, float]]] = deque()
        self.deleted_until: dict[int, float] = {}
        """For each run, the event time up to which `tombstones` has deleted blocks."""

    def keep(self, key: bytes, block: ChangelogBlock, events: Events | None = None) -> None:
        """Note a block that is on the topic. With its `events`, it may be joined with others."""
        self._blocks[block.partition, key] = block
        if events is not None and self._is_small(events):
            self._small[block.partition, block.run][key] = events

    def add(self, run: int, events: Events, partitions: Integers, offsets: Integers) -> None:
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            rows = np.flatnonzero(partitions == partition)
            self._unwritten[partition, run].append((offsets[rows], events[rows]))

    def changes(self) -> list[Change]:
        """The records for the events that were added since the last call."""
        changes: dict[tuple[int, bytes], bytes | None] = {}
        for (partition, run), parts in self._unwritten.items():
            offsets = np.concatenate([part[0] for part in parts])
            new = self._write(partition, run, (part[1] for part in parts), offsets)
            if len(small := self._small[partition, run]) >= SMALL_BLOCKS:
                del self._small[partition, run]
                for key in small:
                    del self._blocks[partition, key]
                # A joined block gets the key of the small block that its first row comes from.
                offsets = np.array([changelog.read_key(key)[2] for key in small])
                offsets = offsets.repeat([len(events) for events in small.values()])
                new |= dict.fromkeys(small) | self._write(partition, run, small.values(), offsets)
            changes |= {(partition, key): value for key, value in new.items()}
        self._unwritten.clear()
        return [Change(*place, value) for place, value in changes.items()]

    def retire(
        self,
        is_obsolete: Callable[[ChangelogBlock], bool],
        positions: Offsets,
        expired: dict[int, float],
    ) -> None:
        """Delete blocks once the group has committed `positions`. Slower scorers need them."""
        places = [place for place, block in self._blocks.items() if is_obsolete(block)]
        for partition, key in places:
            self._small[partition, self._blocks.pop((partition, key)).run].pop(key, None)
        self._obsolete.append((positions, [Change(*place, None) for place in places], expired))

    @property
    def has_obsolete(self) -> bool:
        return bool(self._obsolete)

    def tombstones(self, committed: Offsets) -> list[Change]:
        found = []
        while self._obsolete:
            if any(committed.get(p, 0) < at for p, at in self._obsolete[0][0].items()):
                break
            _, changes, self.deleted_until = self._obsolete.popleft()
            found += changes
        return found

    def _is_small(self, events: Events) -> bool:
        return len(events) < min(SMALL_BLOCK_ROWS, block_rows(events, self._size_limit))

    def _write(
        self, partition: int, run: int, parts: Iterable[Events], offsets: Integers
    ) -> dict[bytes, bytes | None]:
        records: dict[bytes, bytes | None] = {}
        for events in Events.concat(parts):
            for rows in cut(events, self._size_limit):
                key, block = changelog.key(run, partition, int(offsets[rows.start])), events[rows]
                records[key] = changelog.encode(block)
                # The copy lets go of the other blocks' rows.
                small = block[np.arange(len(block))] if self._is_small(block) else None
                self.keep(key, ChangelogBlock(partition, run, float(block.times.max())), small)
            offsets = offsets[len(events) :]
        return records
