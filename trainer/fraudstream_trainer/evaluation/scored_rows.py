"""Scores a table with every set-up, and keeps the few values of each row that figures need."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats, Selection
from fraudstream.batch.roles import NO_COLUMN
from fraudstream.batch.time_range import TimeRange
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.monitoring.drift import DriftSample
from fraudstream.pipeline.group import PipelineGroup, group_pipelines
from fraudstream.pipeline.pipeline import BatchResult, Pipeline
from fraudstream.pipeline.rules.results import Flags
from fraudstream.pipeline.tables import score_together
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import no_label
from fraudstream_trainer.evaluation.setups import Setup
from fraudstream_trainer.models import Progress


@dataclass(frozen=True)
class ScoredRows:
    """What one set-up made of the rows. A value that the table lacks is `None`."""

    positions: NDArray[np.int64]
    labels: NDArray[np.int8] | None
    times: Floats | None
    amounts: Floats | None
    cards: NDArray[np.int64] | None
    """A number for each value of the first entity, and 0 where it is missing."""
    learnt: Flags
    repeats: Flags
    incomplete: Flags
    scores: Floats
    model_alerts: Flags
    alerts: Flags
    packed_matches: NDArray[np.uint8] | None
    """A bit for each rule, as `[row, byte]`."""
    packed_warming_up: NDArray[np.uint8] | None

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Selection) -> Self:
        return type(self)(*(None if each is None else each[rows] for each in self._columns()))  # type: ignore[arg-type]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(part._columns() for part in parts), strict=True)
        return cls(*(None if each[0] is None else np.concatenate(each) for each in columns))  # type: ignore[arg-type]

    @property
    def frauds(self) -> Flags:
        assert self.labels is not None
        frauds: Flags = self.labels == 1
        return frauds

    def matches(self, rule: int) -> Flags:
        return _bit(self.packed_matches, rule)

    def warming_up(self, rule: int) -> Flags:
        return _bit(self.packed_warming_up, rule)

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]


@dataclass(frozen=True)
class ScoredTable:
    rows: ScoredRows
    drift_sample: DriftSample
    has_calendar: bool


def score_setups(
    setups: Sequence[Setup],
    source: Source,
    history: Source | None,
    period: TimeRange,
    progress: Progress,
) -> list[ScoredTable]:
    """The table is read once for each group of set-ups that can share their features."""
    pipelines = [Pipeline(setup.model, setup.rules) for setup in setups]
    groups = group_pipelines(pipelines)
    if len(groups) > 1 and (source.is_pipe or (history and history.is_pipe)):
        raise UsageError(
            "each of these set-ups must read the table itself, and a pipe can be read only once: "
            "save the transactions to a file"
        )
    scored: dict[Pipeline, ScoredTable] = {}
    for group in groups:
        tables = _score_group(group, source, history, period, progress)
        scored |= zip(group.pipelines, tables, strict=True)
    return [scored[pipeline] for pipeline in pipelines]


def _score_group(
    group: PipelineGroup,
    source: Source,
    history: Source | None,
    period: TimeRange,
    progress: Progress,
) -> list[ScoredTable]:
    parts: list[list[ScoredRows]] = [[] for _ in group.pipelines]
    samples: dict[int, DriftSample] = {}
    card_numbers, seen = defaultdict(count(1).__next__, {"": 0}), 0
    ahead = not source.is_pipe  # An error must not wait for a pipe's next rows.
    with score_together(group, source, history=history, period=period, read_ahead=ahead) as (
        table,
        batches,
    ):
        if table.roles.label is None and source.roles.label != NO_COLUMN:
            raise FraudstreamError(
                f"{no_label(table.name)}, or give --label none to measure only drift"
            )
        for results in batches:
            batch, cards = results[0].batch, None
            if entities := batch.roles.entities:
                texts = batch.field(entities[0]).tolist()
                cards = np.fromiter(map(card_numbers.__getitem__, texts), np.int64, len(texts))
            for at, (pipeline, result) in enumerate(zip(group.pipelines, results, strict=True)):
                parts[at].append(rows := _kept(pipeline, result, cards))
                new = ~(rows.learnt | rows.repeats | rows.incomplete)
                more = DriftSample.of(pipeline.model.card, result.inputs[new], result.scores[new])
                samples[at] = samples[at].plus(more) if at in samples else more
            seen += len(batch)
            progress(table.fraction_read(), f"{seen:,} rows")
    if not seen:
        raise FraudstreamError(
            f"{table.name} has no rows in this period: check --from and --to against its times"
        )
    return [
        ScoredTable(ScoredRows.concatenate(each), samples[at], table.clock.calendar)
        for at, each in enumerate(parts)
    ]


def _kept(pipeline: Pipeline, result: BatchResult, cards: NDArray[np.int64] | None) -> ScoredRows:
    batch, rules = result.batch, result.decisions.rules
    return ScoredRows(
        batch.positions,
        batch.labels,
        batch.times,
        batch.amounts,
        cards,
        pipeline.model.learnt_from(result.inputs, batch.times),
        result.repeats,
        result.incomplete,
        result.scores,
        rules.model_alerts if rules else result.alerts,
        result.alerts,
        np.packbits(rules.matches, axis=0).T if rules else None,
        np.packbits(rules.warming_up, axis=0).T if rules else None,
    )


def _bit(packed: NDArray[np.uint8] | None, index: int) -> Flags:
    assert packed is not None
    return (packed[:, index // 8] & (128 >> index % 8)).astype(np.bool_)
