"""Builds the feature store from the records of the state topic. It uses no Kafka."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np

from fraudstream.batch.times import Clock
from fraudstream.errors import FraudstreamError
from fraudstream.features.plan import WindowPlan, released_slots
from fraudstream.features.spec import HistorySpec
from fraudstream.features.store import LIVE_RUN, FeatureStore
from fraudstream.features.windows import changelog
from fraudstream.features.windows.events import Events, Outcomes
from fraudstream_consumer.state.blocks import ChangelogBlock, OwnBlocks
from fraudstream_consumer.state.history_file import FRAUDS
from fraudstream_consumer.state.runs import Runs
from fraudstream_consumer.state.state_topic import (
    CHECKPOINT_KEY,
    FILE_KEY,
    NEW_GROUP,
    START_KEY,
    Checkpoint,
    LoadedFile,
    Records,
    take_json,
)

BLOCKS_AT_ONCE = 64


@dataclass
class Restored:
    runs: Runs
    checkpoints: dict[int, Checkpoint] = field(default_factory=dict)
    start: dict[int, int] | None = None
    """Where the group began to score. Earlier messages are only history."""
    file: LoadedFile | None = None


def restore(
    stored: list[Records], owned: Collection[int], store: FeatureStore, blocks: OwnBlocks
) -> Restored:
    """Fill the store from all partitions' records, and tell `blocks` about those of `owned`.

    This empties `stored`, so that the history is not in memory twice.
    """
    checkpoints, start = _take_checkpoints(stored)
    runs = Runs(store, max((each.adopted for each in checkpoints.values()), default=LIVE_RUN))
    file = take_json(stored[0], FILE_KEY, LoadedFile)
    found: list[tuple[int, float, Events]] = []
    frauds, recency = [], dict[int, int]()
    for number, records in enumerate(stored):
        for run, keys, events in _take_released(records, checkpoints.get(number)):
            latest = float(events.times.max(initial=-math.inf))
            found.append((runs.resolved(run), latest, events))
            for key in keys if number in owned else ():
                blocks.keep(key, ChangelogBlock(number, run, latest))
        for key in list(records):
            run, partition, offset = changelog.read_key(key)
            events = changelog.decode(records.pop(key))
            if partition < 0 and file is None:
                continue  # The scorer that was storing a history file did not finish.
            latest = float(events.times.max())
            if partition == FRAUDS:
                frauds.append(events)
            else:
                found.append((runs.resolved(run), latest, events))
                recency[run] = max(recency.get(run, 0), offset)
            if (owner := max(partition, 0)) in owned:
                blocks.keep(
                    key, ChangelogBlock(owner, run, latest), events if partition >= 0 else None
                )
    # The store is filled quickest in time order. The most recent run comes last.
    found.sort(key=lambda each: (recency.get(each[0], 0), *each[:2]), reverse=True)
    _fill(store, runs, found)
    for events in frauds:
        known_at, labels = events.times + store.plan.label_delay, np.ones(len(events), np.bool_)
        store.run(LIVE_RUN).add_outcomes(Outcomes(events.ids, labels, known_at, events.times))
    for checkpoint in checkpoints.values():
        for run, expired in checkpoint.expired.items():
            if (windows := store.runs.get(runs.resolved(run))) is not None:
                windows.expired_until = max(windows.expired_until, expired)
    return Restored(runs, checkpoints, start, file)


def _fill(store: FeatureStore, runs: Runs, found: list[tuple[int, float, Events]]) -> None:
    """Add the blocks from the end of the list, and free each as soon as it is added."""
    while found:
        run, parts = found[-1][0], list[Events]()
        while found and found[-1][0] == run and len(parts) < BLOCKS_AT_ONCE:
            _, runs.latest[run], events = found.pop()
            parts.append(events)
        for events in Events.concat(parts):
            store.restore(run, events)


def _take_checkpoints(stored: list[Records]) -> tuple[dict[int, Checkpoint], dict[int, int] | None]:
    checkpoints, starts = {}, {}
    for number, records in enumerate(stored):
        if (start := take_json(records, START_KEY, dict[int, int])) is not None:
            starts[number] = start
        for key in [key for key in records if key.startswith(CHECKPOINT_KEY)]:
            if start is None:  # It is written with the first checkpoint, and never again.
                raise FraudstreamError(
                    "the stored history lacks its first records, so its topic was deleted or "
                    f"emptied while the group was scoring: {NEW_GROUP}"
                )
            checkpoint = take_json(records, key, Checkpoint)
            assert checkpoint is not None
            checkpoints[int(key.partition(b":")[2] or number)] = _upgraded(checkpoint)
    if not starts:
        return checkpoints, None
    # Scorers that began together may have chosen different starts. Each partition keeps its own.
    any_start = next(iter(starts.values()))
    own = {p: starts.get(p % len(stored), any_start).get(p, 0) for p in any_start}
    return checkpoints, own


def _upgraded(checkpoint: Checkpoint) -> Checkpoint:
    if checkpoint.format_version == 2:
        return checkpoint
    spec, time = _released_history(checkpoint)
    slots = tuple(WindowPlan.of_released(spec, Clock()).slots)
    return msgspec.structs.replace(checkpoint, format_version=2, time=time, slots=slots)


def _released_history(checkpoint: Checkpoint) -> tuple[HistorySpec, str]:
    spec, _, time = (checkpoint.history or "").partition("]} by ")
    return HistorySpec.model_validate_json(spec + "]}"), time


def _take_released(
    records: Records, checkpoint: Checkpoint | None
) -> Iterator[tuple[int, list[bytes], Events]]:
    """Each run's records of format 1. They stay on the topic as they are, until they expire."""
    released = {key: records.pop(key) for key in list(records) if changelog.is_released(key)}
    if released and checkpoint is not None:
        slots = released_slots(_released_history(checkpoint)[0])
        for run, events in changelog.decode_released(released.items(), *slots).items():
            yield run, [key for key in released if changelog.V1_KEY.unpack(key)[1] == run], events
