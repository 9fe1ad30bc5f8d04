"""Trains several models on one split, and ranks them on its validation block."""

import logging
import shlex
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.errors import FraudstreamError
from fraudstream.files import whole_file
from fraudstream.model.card import Figures, ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream.monitoring.quality import ConfusionCounts
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split
from fraudstream_trainer.evaluation.metrics import Interval, Sweep, figures_by_class, intervals
from fraudstream_trainer.evaluation.thresholds import Policy
from fraudstream_trainer.models import USES_TIME_INPUT, LayerInfo, Progress
from fraudstream_trainer.preparation import TrainingOptions
from fraudstream_trainer.training import train_model

log = logging.getLogger("fraudstream.training")

TIMED_BATCH = 2000
TIMED_RUNS = 20
TIMING_SECONDS = 0.5


@dataclass(frozen=True)
class BlockEvaluation:
    """How one model did on one block of rows."""

    block: Dataset
    scores: NDArray[np.float64]
    sweep: Sweep
    figures: Figures
    intervals: dict[str, Interval]

    @classmethod
    def of(cls, block: Dataset, scores: NDArray[np.float64], figures: Figures, seed: int) -> Self:
        sweep = Sweep.of(block.labels, scores).corners()
        figures = figures | figures_by_class(ConfusionCounts.from_figures(figures))
        return cls(block, scores, sweep, figures, intervals(sweep, seed))


@dataclass(frozen=True)
class ComparedModel:
    """A trained model. `evaluations` has `validation`, and `test` if a block was held out."""

    card: ModelCard
    path: Path
    evaluations: dict[str, BlockEvaluation]
    training_seconds: float
    microseconds_per_row: float
    epochs: dict[str, list[float]]
    layers: tuple[LayerInfo, ...]

    @property
    def name(self) -> str:
        return self.card.name

    @property
    def validation_ap(self) -> float:
        """The average precision on the validation block, which decides the ranking."""
        return self.evaluations["validation"].sweep.average_precision()

    @property
    def stream_command(self) -> str:
        return f"fraudstream score --model {shlex.quote(str(self.path))}"

    def to_dict(self) -> dict[str, object]:
        return {
            "out": str(self.path),
            **self.card.model_dump(include={"name", "version", "threshold", "review_cost"}),
            "training_seconds": self.training_seconds,
            "microseconds_a_row": self.microseconds_per_row,
            **{
                block: {**evaluation.figures, "intervals": evaluation.intervals}
                for block, evaluation in self.evaluations.items()
            },
        }


@dataclass(frozen=True)
class TrainingFailure:
    name: str
    cause: str


@dataclass(frozen=True)
class Comparison:
    """`entries` are ranked, the winner first."""

    split: Split
    entries: tuple[ComparedModel, ...]
    failures: tuple[TrainingFailure, ...]

    @classmethod
    def of(cls, split: Split, results: Iterable[ComparedModel | TrainingFailure]) -> Self:
        """Rank the results; a tie keeps their order. Raises `FraudstreamError` if all failed."""
        results = list(results)
        entries = [result for result in results if isinstance(result, ComparedModel)]
        failures = [result for result in results if isinstance(result, TrainingFailure)]
        if not entries:
            first = failures[0]
            raise FraudstreamError(f"no model could be trained; {first.name}: {first.cause}")
        entries.sort(key=lambda entry: entry.validation_ap, reverse=True)
        return cls(split, tuple(entries), tuple(failures))

    @property
    def winner(self) -> ComparedModel:
        return self.entries[0]

    @property
    def close_behind(self) -> list[ComparedModel]:
        """The others whose interval of validation average precision overlaps the winner's."""
        (low, _), *others = (
            entry.evaluations["validation"].intervals["average_precision"] for entry in self.entries
        )
        pairs = zip(self.entries[1:], others, strict=True)
        return [entry for entry, (_, high) in pairs if high >= low]

    def to_dict(self) -> dict[str, object]:
        """The fields that `fraudstream compare --json` prints."""
        return {
            "winner": self.winner.name,
            "command": self.winner.stream_command,
            "split": self.split.method,
            "models": [entry.to_dict() for entry in self.entries],
            "failed": {failure.name: failure.cause for failure in self.failures},
        }


def compare_models(
    split: Split,
    names: list[str],
    options: TrainingOptions,
    folder: Path,
    progress_bar: Callable[[str], AbstractContextManager[Progress]],
) -> Comparison:
    """Train each model into `folder`, and log how it did. One failure does not stop the others."""
    results = []
    for count, name in enumerate(names, 1):
        title = f"[{count}/{len(names)}] {name}"
        with progress_bar(title) as progress:
            result = train_and_measure(split, name, options.seed, options.policy, folder, progress)
        if isinstance(result, TrainingFailure):
            log.warning("%s failed: %s", title, result.cause)
        else:
            precision, seconds = result.validation_ap, result.training_seconds
            log.info("%s: validation AP %.3f, trained in %.1f s", title, precision, seconds)
        results.append(result)
    return Comparison.of(split, results)


def train_and_measure(
    split: Split, name: str, seed: int, policy: Policy, folder: Path, progress: Progress
) -> ComparedModel | TrainingFailure:
    """Train, measure and write `folder/NAME.onnx`. Whatever goes wrong is returned, not raised."""
    try:
        return _entry(split, name, seed, policy, folder / f"{name}.onnx", progress)
    except FraudstreamError as error:
        cause = str(error)
    except Exception as error:  # each training library has exceptions of its own
        cause = f"{type(error).__name__}: {error}"
    return TrainingFailure(name, " ".join(cause.split()))


def _entry(
    split: Split, name: str, seed: int, policy: Policy, path: Path, progress: Progress
) -> ComparedModel:
    started = time.perf_counter()
    trained = train_model(split, name, seed, policy, progress)
    training_seconds = time.perf_counter() - started

    progress(None, "measuring")
    model = OnnxModel(trained.content, str(path))

    def inputs(block: Dataset) -> NDArray[np.float32]:
        return (block.with_time_as_input() if name in USES_TIME_INPUT else block).inputs

    # The file itself may have learnt from the validation rows, so it does not score them.
    scored = {"validation": (split.validation, trained.validation_scores)}
    if split.test is not None:
        scored["test"] = (split.test, model.score(inputs(split.test)))
    evaluations = {
        key: BlockEvaluation.of(block, scores, model.card.metrics[key], seed)
        for key, (block, scores) in scored.items()
    }
    pace = _microseconds_per_row(model, inputs(split.validation))
    with whole_file(path) as file:
        file.write(trained.content)
    fitted = trained.fitted
    return ComparedModel(
        model.card, path, evaluations, training_seconds, pace, fitted.epochs, fitted.layers
    )


def _microseconds_per_row(model: OnnxModel, inputs: NDArray[np.float32]) -> float:
    """The median of several batches, or of fewer for a slow model."""
    batch = inputs[np.linspace(0, len(inputs) - 1, TIMED_BATCH).astype(np.intp)]
    runs: list[float] = []
    while len(runs) < TIMED_RUNS and sum(runs) < TIMING_SECONDS:
        started = time.perf_counter()
        model.score(batch)
        runs.append(time.perf_counter() - started)
    return float(np.median(runs)) / TIMED_BATCH * 1e6
