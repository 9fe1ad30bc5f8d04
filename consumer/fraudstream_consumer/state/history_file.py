"""Turns the file of `score --history` into records of the state topic."""

import math
from collections.abc import Callable

import msgspec
import numpy as np

from fraudstream.errors import FraudstreamError
from fraudstream.features.store import LIVE_RUN
from fraudstream.features.windows import changelog
from fraudstream.features.windows.events import Events
from fraudstream.pipeline.tables import open_for
from fraudstream.tables import Source
from fraudstream_consumer.processing import MessagePipeline
from fraudstream_consumer.state.blocks import cut
from fraudstream_consumer.state.state_topic import FILE_KEY, LoadedFile, Records

TRANSACTIONS, FRAUDS = -1, -2
"""These stand for the partition in the keys of the file's blocks."""


def read_history_file(
    source: Source,
    pipeline: MessagePipeline,
    size_limit: int,
    on_batch: Callable[[], None],
) -> Records:
    """The records in the order in which to write them. Rows that no window needs are left out."""
    blocks: dict[bytes, Events] = {}
    scratch = pipeline.new_store()
    retention, rows, clock, until = scratch.run(LIVE_RUN).retention, 0, -math.inf, -math.inf
    with open_for(pipeline.card, source, rules=pipeline.rules) as table:
        for batch in table:
            events = scratch.add(batch).events
            scratch.runs.clear()
            is_fraud = np.zeros(len(batch), bool) if batch.labels is None else batch.labels == 1
            frauds = Events(events.times[is_fraud], events.ids[is_fraud])
            for kind, part in ((TRANSACTIONS, events), (FRAUDS, frauds)):
                for each in cut(part, size_limit):
                    blocks[changelog.key(LIVE_RUN, kind, rows + each.start)] = part[each]
            rows, until = rows + len(batch), max(until, float(events.times.max()))
            clock = max(clock, float(np.median(events.times)))
            blocks = {k: b for k, b in blocks.items() if b.times.max() > clock - retention}
            on_batch()
    if not rows:
        raise FraudstreamError(f"{source.name} has no transactions to load as history")
    records = {key: changelog.encode(blocks.pop(key)) for key in list(blocks)}
    return records | {FILE_KEY: msgspec.json.encode(LoadedFile(rows=rows, until=until))}


def is_file_block(key: bytes) -> bool:
    return (
        len(key) == changelog.KEY.size
        and key[0] == changelog.VERSION
        and changelog.read_key(key)[1] < 0
    )
