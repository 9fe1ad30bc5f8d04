"""Rows encoded ahead of time, so that making a message costs only the joining of its id."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np

from fraudstream.batch.roles import ULB_COLUMNS
from fraudstream.codecs.avro import AvroSchema
from fraudstream.codecs.encoding import ENCODERS
from fraudstream.errors import UsageError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import Pipeline
from fraudstream.pipeline.rules.file import RulesFile
from fraudstream.tables import Source
from fraudstream_producer.feed import Feed, Selection
from fraudstream_producer.synthetic import synthetic_source

KEPT_OF_EACH_KIND = 10_000
ENOUGH_ALERTING = 200
SYNTHETIC_ROWS = 100_000
ROWS_SEARCHED = 1_000_000
THRESHOLD_MARGIN = 1e-6
"""A row this close to the threshold is not used, because the stream may decide either way."""

BLANK_ID = "#" * 10
"""Every id has this length, so it also fits a format that stores the length of a text."""

MessageTemplate = tuple[bytes, bytes]
"""What a message has before and after its id."""


@dataclass(frozen=True)
class MessagePool:
    run: str
    schema: AvroSchema | None
    quiet: list[MessageTemplate]
    alerting: list[MessageTemplate]
    alert_share: float
    """The share of alerts among the rows that were read."""

    @classmethod
    def read(cls, source: Source, pipeline: Pipeline, wire_format: str, run: str) -> "MessagePool":
        quiet: list[MessageTemplate] = []
        alerting: list[MessageTemplate] = []
        read = alerts = 0
        card = pipeline.model.card
        feed = Feed(source, card, Selection(limit=ROWS_SEARCHED), pipeline.rules)
        with closing(iter(feed)) as batches:
            first = next(batches)
            encoder = ENCODERS[wire_format](first.table.columns, run, first.table.optional)
            for batch in chain([first], batches):
                result = pipeline.run(batch.rows)
                certain = np.abs(result.scores - result.decisions.thresholds) > THRESHOLD_MARGIN
                for kept, kind in ((quiet, ~result.alerts), (alerting, result.alerts)):
                    if len(rows := np.flatnonzero(certain & kind)[: KEPT_OF_EACH_KIND - len(kept)]):
                        values = encoder.encode([BLANK_ID] * len(rows), batch.data(rows))
                        kept += [value.partition(BLANK_ID.encode())[::2] for value in values]
                read += len(batch.rows)
                alerts += int(result.alerts.sum())
                if len(quiet) == KEPT_OF_EACH_KIND and len(alerting) >= ENOUGH_ALERTING:
                    break
        if not (quiet and alerting):
            raise UsageError(
                f"model {card.name}{' with these rules' * bool(pipeline.rules)} "
                f"alerts on {'all' if alerting else 'none'} of the "
                f"{read:,} rows read from {source.name}, and a load test needs rows that "
                "alert and rows that do not: give a file that has both"
            )
        return cls(run, encoder.schema(first.data()), quiet, alerting, alerts / read)

    @property
    def message_bytes(self) -> int:
        """The size of the largest message, with its key."""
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


def read_pool(
    source: Source | None,
    model: OnnxModel,
    wire_format: str,
    run: str,
    rules: RulesFile | None = None,
) -> MessagePool:
    """Build the pool from `source`, or from synthetic rows if there is none."""
    if model.card.history is not None:
        raise UsageError(
            f"model {model.card.name} uses card history, so the alerts of repeated rows cannot be "
            "audited: give a --model without history, or time this one with replay --speed max"
        )
    pipeline = Pipeline(model, rules)
    if pipeline.rules and (pipeline.rules.windows or pipeline.rules.reads_id):
        raise UsageError(
            "these rules use windows or the transaction's id, so the alerts of repeated rows "
            "cannot be audited: give --rules without those, or time them with replay --speed max"
        )
    if source is not None:
        return MessagePool.read(source, pipeline, wire_format, run)
    if not set(model.card.fields.names) <= set(ULB_COLUMNS):
        raise UsageError(
            f"synthetic rows lack the inputs of model {model.card.name}: name a file as DATA"
        )
    with synthetic_source(SYNTHETIC_ROWS) as synthetic:
        return MessagePool.read(synthetic, pipeline, wire_format, run)
