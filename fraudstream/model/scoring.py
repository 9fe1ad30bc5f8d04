"""A loaded model, which turns inputs into scores."""

from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from fraudstream.deadline import within
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.model.file import (
    LEARNT_ROWS_KEY,
    MAX_WORKING_BYTES,
    WAY_OUT,
    open_model,
    read_model,
    shipped_model,
)
from fraudstream.model.fingerprints import RowSet

TRIAL_SECONDS = 5
VALUES_PER_RUN = 1 << 18
"""Larger batches are scored in parts, to stay within the working memory."""


class OnnxModel:
    """One ONNX file. `inputs` have a row for each transaction, in the order of `card.inputs`."""

    def __init__(self, content: bytes, name: str, threshold: float | None = None) -> None:
        """Open a file's bytes; `name` stands for the file in errors."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise UsageError(f"threshold {threshold} is no probability: give one from 0 to 1")
        self._name = name
        self._session, self.card = open_model(content, name)
        self._runs = onnxruntime.RunOptions()
        self._input_name: str = self._session.get_inputs()[0].name
        if threshold is not None:
            self.card = self.card.model_copy(
                update={
                    "threshold": threshold,
                    "threshold_policy": "given by the user",
                    "review_cost": None,
                }
            )
        self.typical: NDArray[np.float32] = np.array(
            [self.card.reference.inputs[column].median for column in self.card.inputs], np.float32
        )
        """Each input's median in training; of a category's inputs, the commonest one is 1."""
        features = self.card.input_schema
        for column, span in zip(features.columns, features.spans, strict=True):
            if column.categories and not self.typical[span].any():
                self.typical[span.start] = 1
        self._try_out()

    @classmethod
    def load(cls, path: Path | None = None, threshold: float | None = None) -> Self:
        """Load `path`, or the shipped model. `threshold` overrides the card's rule.

        Raises `FraudstreamError` for a file that cannot be used.
        """
        path = path or shipped_model()
        return cls(read_model(path), str(path), threshold)

    def score(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """Each row's probability of fraud. Callers must check for NaN.

        A row with a value that is not finite scores NaN, as may one that overflows the graph.
        """
        if len(inputs) == 0:
            return np.empty(0)
        step = max(1, VALUES_PER_RUN // inputs.shape[1])
        if len(inputs) > step:
            parts = np.split(inputs, range(step, len(inputs), step))
            return np.concatenate([self.score(part) for part in parts])
        scores = self._run(inputs)
        finite = np.isfinite(inputs)
        if not finite.all():  # a ReLU or a tree would turn NaN into a confident score
            scores[~finite.all(axis=1)] = np.nan
        return scores

    def learnt_from(
        self, inputs: NDArray[np.float32], times: NDArray[np.float64] | None
    ) -> NDArray[np.bool_]:
        """Which rows went into the weights, the calibration or the threshold, by their content.

        The rows in a time split's gaps count too, because they are no fair test either.
        History depends on where a file begins, so a row's time stands in for it.
        """
        own = inputs[:, : len(self.card.features.inputs)]
        learnt = self._learnt_rows.contains(own, times if self.card.history else None)
        last_time = self.card.training.last_time
        if times is not None and last_time is not None:
            learnt &= ~(times > last_time)
        return learnt

    @cached_property
    def _learnt_rows(self) -> RowSet:
        try:
            return RowSet.decode(self._session.get_modelmeta().custom_metadata_map[LEARNT_ROWS_KEY])
        except (KeyError, ValueError) as error:
            raise FraudstreamError(
                f"model {self._name} does not say which rows it learnt from: {WAY_OUT}"
            ) from error

    def _run(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        try:
            scores: NDArray[np.float64]
            (scores,) = self._session.run(None, {self._input_name: inputs}, self._runs)
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise FraudstreamError(
                f"model {self._name} gives no probability, as its graph fails or needs over "
                f"{MAX_WORKING_BYTES >> 20:,} MiB: train it again"
            ) from error
        return scores

    def _try_out(self) -> None:
        """Fail at load, rather than on the first batch, if the graph does not run."""
        try:
            scores = within(TRIAL_SECONDS, lambda: self.score(np.tile(self.typical, (2, 1))))
        except TimeoutError as error:
            self._runs.terminate = True
            raise FraudstreamError(
                f"model {self._name} takes over {TRIAL_SECONDS} s for two rows: train it again"
            ) from error
        if scores.shape != (2,) or not ((scores >= 0) & (scores <= 1)).all():
            raise FraudstreamError(
                f"model {self._name} gives no probability for a typical transaction: train it again"
            )
