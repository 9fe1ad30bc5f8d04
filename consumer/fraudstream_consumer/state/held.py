"""The messages that were polled and decoded, and that wait for their turn in the merge."""

import sys
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fraudstream.batch.batch import Batch, Floats, Selection
from fraudstream.batch.faults import Fault
from fraudstream.codecs.decoding import DecodedMessages
from fraudstream.features.windows.events import Flags, Integers, Keys
from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream_consumer.processing import MessagePipeline

MESSAGE_OVERHEAD = 700
"""About how many bytes a held message takes beside its value."""


@dataclass(frozen=True)
class Envelopes:
    """What is known about each message beside its fields."""

    partitions: Integers
    offsets: Integers
    timestamps: Integers
    times: Floats
    """NaN for a message that is no valid transaction."""
    runs: Keys
    polled_at: Floats
    polls: Integers
    """The number of the poll that brought the message."""
    indexes: Integers
    """The message's index in that poll."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: Selection) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs)) if len(self) else other


class DecodedBatch(NamedTuple):
    messages: MessageBatch
    decoded: DecodedMessages

    def only(self, indexes: Integers) -> "DecodedBatch":
        """The messages at these indexes, which are in order. They are numbered anew."""
        if len(indexes) == len(self.messages.values):
            return self
        batch, faults, mismatches = self.decoded
        renumbered = np.full(len(self.messages.values), -1)
        renumbered[indexes] = np.arange(len(indexes))
        batch = batch[np.flatnonzero(renumbered[batch.positions] >= 0)]
        decoded = DecodedMessages(
            replace(batch, positions=renumbered[batch.positions]),
            {int(renumbered[at]): fault for at, fault in faults.items() if renumbered[at] >= 0},
            [int(renumbered[at]) for at in mismatches if renumbered[at] >= 0],
        )
        return DecodedBatch(self.messages.only(indexes.tolist()), decoded)

    @staticmethod
    def join(parts: list["DecodedBatch"]) -> "DecodedBatch":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.messages.values) for part in parts)])
        values: list[bytes | None] = []
        faults: dict[int, Fault] = {}
        batches, mismatches = [], []
        for (messages, decoded), start in zip(parts, starts.tolist(), strict=False):
            values += messages.values
            batches.append(replace(decoded.batch, positions=decoded.batch.positions + start))
            faults |= {start + at: fault for at, fault in decoded.faults.items()}
            mismatches += [start + at for at in decoded.mismatches]
        sent_times = np.concatenate([np.asarray(batch.sent_times) for batch in batches])
        batch = replace(Batch.concatenate(batches), sent_time_column=sent_times)

        def record(index: int) -> Record:
            part = int(starts.searchsorted(index, "right")) - 1
            return parts[part].messages.record(index - int(starts[part]))

        messages = MessageBatch(values, record, None, parts[0].messages.generation)
        return DecodedBatch(messages, DecodedMessages(batch, faults, mismatches))


class HeldMessages:
    """Keeps each poll until the last of its messages has been taken."""

    def __init__(self) -> None:
        nothing: Any = np.empty(0, np.int64)
        self.envelopes = Envelopes(*(nothing for _ in fields(Envelopes)))
        self._polls: dict[int, DecodedBatch] = {}
        self._sizes: dict[int, int] = {}
        self._count = 0

    @property
    def nbytes(self) -> int:
        return sum(self._sizes.values())

    def add(self, polled: DecodedBatch, runs: Keys, now: float) -> None:
        """`runs` has a hash for each row of the decoded batch."""
        batch, values = polled.decoded.batch, polled.messages.values
        count, self._count = len(values), self._count + 1
        partitions, offsets, timestamps = (
            np.fromiter(column, np.int64, count) for column in polled.messages.places()
        )
        times, hashes = np.full(count, np.nan), np.zeros(count, np.uint64)
        times[batch.positions], hashes[batch.positions] = batch.times, runs
        polled_at, polls = np.full(count, now), np.full(count, self._count)
        self.envelopes += Envelopes(
            partitions, offsets, timestamps, times, hashes, polled_at, polls, np.arange(count)
        )
        self._polls[self._count] = polled
        self._sizes[self._count] = sum(map(len, filter(None, values))) + MESSAGE_OVERHEAD * count

    def take(self, rows: Flags) -> tuple[DecodedBatch, Envelopes]:
        """Take out at least one message."""
        taken, self.envelopes = self.envelopes[rows], self.envelopes[~rows]
        cuts = np.flatnonzero(np.diff(taken.polls)) + 1
        numbers, parts = taken.polls[np.append(0, cuts)].tolist(), []
        for number, indexes in zip(numbers, np.split(taken.indexes, cuts), strict=True):
            parts.append(self._polls[number].only(indexes))
            first, last = self.envelopes.polls.searchsorted([number, number + 1])
            if first == last:
                del self._polls[number], self._sizes[number]
        return DecodedBatch.join(parts), taken

    def first_offsets(self) -> dict[int, int]:
        """For each partition that has a message here."""
        held = self.envelopes
        firsts = np.full(held.partitions.max(initial=0) + 1, sys.maxsize)
        np.minimum.at(firsts, held.partitions, held.offsets)
        return {at: offset for at, offset in enumerate(firsts.tolist()) if offset < sys.maxsize}

    def decode_again(self, pipeline: MessagePipeline) -> None:
        """For a new model. A message keeps its turn and its run."""
        for number, (messages, _) in self._polls.items():
            self._polls[number] = DecodedBatch(messages, pipeline.decode(messages))
