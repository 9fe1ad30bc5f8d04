"""Rows encoded ahead of time, so that making a message costs only the joining of its id."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np

from fraudstream.codecs.avro import AvroSchema
from fraudstream.codecs.encoding import ENCODERS
from fraudstream.errors import UsageError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.tables import Source
from fraudstream_producer.feed import Feed, Selection

KEPT_OF_EACH_KIND = 10_000
ENOUGH_ALERTING = 200
ROWS_SEARCHED = 1_000_000
DOUBT = 1e-6
"""This near to the threshold, the stream may decide either way."""

BLANK_ID = "#" * 10
"""Every id is as wide, so that it also fits a format that states a text's length."""

Halves = tuple[bytes, bytes]
"""What a message has before and after its id."""


@dataclass(frozen=True)
class Pool:
    run: str
    schema: AvroSchema | None
    quiet: list[Halves]
    alerting: list[Halves]
    alert_share: float
    """Among the rows that were read."""

    @classmethod
    def read(cls, source: Source, model: OnnxModel, wire_format: str, run: str) -> "Pool":
        quiet: list[Halves] = []
        alerting: list[Halves] = []
        read = alerts = 0
        pipeline = Pipeline(model)
        with closing(iter(Feed(source, model.card, Selection(limit=ROWS_SEARCHED)))) as stretches:
            first = next(stretches)
            encoder = ENCODERS[wire_format](first.table.columns, run, first.table.optional)
            for stretch in chain([first], stretches):
                result = pipeline.run(stretch.rows)
                certain = np.abs(result.scores - result.decisions.thresholds) > DOUBT
                for kept, kind in ((quiet, ~result.alerts), (alerting, result.alerts)):
                    if len(rows := np.flatnonzero(certain & kind)[: KEPT_OF_EACH_KIND - len(kept)]):
                        values = encoder.encode([BLANK_ID] * len(rows), stretch.data(rows))
                        kept += [value.partition(BLANK_ID.encode())[::2] for value in values]
                read += len(stretch.rows)
                alerts += int(result.alerts.sum())
                if len(quiet) == KEPT_OF_EACH_KIND and len(alerting) >= ENOUGH_ALERTING:
                    break
        if not (quiet and alerting):
            raise UsageError(
                f"model {model.card.name} alerts on {'all' if alerting else 'none'} of the "
                f"{read:,} rows read from {source.name}, and latency is measured on alerts among "
                "quiet rows: give a file that has both"
            )
        return cls(run, encoder.schema(first.data()), quiet, alerting, alerts / read)

    @property
    def message_bytes(self) -> int:
        """The largest message's, with its key."""
        rows = self.quiet + self.alerting
        return max(len(head) + len(tail) for head, tail in rows) + 2 * len(BLANK_ID)

    def messages(self, numbers: range, alerting: Iterable[int]) -> tuple[list[bytes], list[bytes]]:
        """Keys and values whose ids are `numbers`. Those among `alerting` raise an alert."""
        keys = list(map(b"%010d".__mod__, numbers))
        start = numbers.start % len(self.quiet)
        rows = self.quiet[start : start + len(keys)]
        rows += islice(cycle(self.quiet), len(keys) - len(rows))
        for number in alerting:
            rows[number - numbers.start] = self.alerting[number % len(self.alerting)]
        return keys, list(map(bytes.join, keys, rows))
