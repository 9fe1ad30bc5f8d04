"""Describes which transactions a model has scored, so that its quality is measured on those only.

Listing every id would slow the scorer down, so the statistics give ranges of time and of offsets.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Floats, Indexes
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.interface import MessageBatch, Offsets
from fraudstream.messages.statistics import MAX_RUNS, ScoredRun, hash_of_id, shown_run
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import BatchResult

SAMPLED_ROWS = 16
"""If this many rows of a batch have the same run, all its rows are taken to have it."""
CHECKED_BATCHES = 32
"""A run's first batches are checked for training rows, and after them one batch in this many."""


class RunDescriber:
    def __init__(self, model: OnnxModel) -> None:
        self._model = model
        self._batches: Counter[str] = Counter()
        self._training_data: set[str] = set()
        """The runs that were found to hold rows that the model learnt from."""

    def describe(self, result: BatchResult) -> list[ScoredRun]:
        """Describe the batch's rows, run by run."""
        batch = result.batch
        if not len(batch):
            return []
        names = set(batch.runs_at(_sample(len(batch))))
        if len(names) == 1:
            return [self._describe_run(names.pop(), result)]
        runs = batch.runs
        return [
            self._describe_run(run, result[np.flatnonzero(runs == run)])
            for run in list(dict.fromkeys(runs))[:MAX_RUNS]
        ]

    def _describe_run(self, name: str, result: BatchResult) -> ScoredRun:
        run, times = ScoredRun(shown_run(name)), result.batch.times
        training = self._model.card.training
        if times is not None:
            times = np.ascontiguousarray(times)  # A column of a wide array is slow to search.
            run.times = (float(times.min()), float(times.max()))
            if result.windows and result.incomplete.any():
                run.leave_out_until(float(times[result.incomplete].max()))
            if training.last_time is not None and run.times[0] > training.last_time:
                return run
        if self._is_training_data(run.run, result, times):
            if times is not None and training.split == "time":
                run.leave_out_until(training.last_time)
            else:
                learnt = self._learnt(result, times, slice(None))
                run.learnt_ids = list(map(hash_of_id, result.batch.ids[learnt]))
        return run

    def _is_training_data(self, run: str, result: BatchResult, times: Floats | None) -> bool:
        if run in self._training_data:
            return True
        if len(self._batches) > MAX_RUNS:
            self._batches.clear()
            self._training_data.clear()
        self._batches[run] += 1
        count = self._batches[run]
        is_checked = count < CHECKED_BATCHES or count % CHECKED_BATCHES == 0
        if is_checked and self._learnt(result, times, _sample(len(result.batch))).any():
            self._training_data.add(run)
        return run in self._training_data

    def _learnt(
        self, result: BatchResult, times: Floats | None, rows: Indexes | slice
    ) -> NDArray[np.bool_]:
        inputs = result.inputs[rows]
        try:
            return self._model.learnt_from(inputs, None if times is None else times[rows])
        except FraudstreamError:  # A model file that does not list its rows can still score.
            return np.zeros(len(inputs), np.bool_)


def _sample(count: int) -> Indexes:
    """Evenly spaced rows, with the first and the last among them."""
    taken = min(count, SAMPLED_ROWS)
    return np.arange(taken) * (count - 1) // max(taken - 1, 1)


def first_offsets(batch: MessageBatch) -> Offsets:
    """Where the batch begins in each of the reader's partitions."""
    firsts = dict(batch.positions or {})
    for record in batch.records():
        firsts[record.partition] = min(record.offset, firsts.get(record.partition, record.offset))
    return firsts
