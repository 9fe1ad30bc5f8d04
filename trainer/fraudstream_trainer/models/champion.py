"""The default model: it tries a few candidates on the validation rows, and keeps the best.

The candidates are boosted trees, an ensemble of small nets, and the mean of both. On a large table
a cheap first stage then scores the rows that are plainly genuine, if that costs no accuracy.
The choices are made once, and the model is then fitted again on the validation rows too.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fraudstream.batch.batch import Floats
from fraudstream.model.card import Candidate
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.export.combinations import averaged, gated, gated_logits
from fraudstream_trainer.learning.choice import first_as_good, log_losses
from fraudstream_trainer.learning.trees import TreeSample
from fraudstream_trainer.models import FittedModel, LayerInfo, Progress, TrainingContext

TREES, LARGER_TREES, NETS, BLEND = "trees", "larger trees", "nets", "blend"
TREE_COUNT = 400
FIRST_STAGE_TREES = 16
FIRST_STAGE_SETTINGS = {
    "learning_rate": 0.4,
    "num_leaves": 8,
    "feature_fraction": 1.0,
    "bagging_freq": 0,
}
MANY_ROWS = 10_000
"""With fewer training rows, neither nets nor a first stage are tried."""
MANY_FRAUDS = 300
"""With fewer in the validation rows the comparison is noisy, so the steadier blend is preferred."""
PASSING_SHARES = (0.02, 0.05, 0.2)
"""The shares of the genuine rows that a first stage may pass on."""
TOLERANCE = 0.001
"""The average precision that a first stage may cost."""
REFITTED = (
    "Refitted on the training and validation rows together. The calibration, the threshold "
    "and the validation figures come from a fit on the training rows alone."
)


def fit(context: TrainingContext) -> FittedModel:
    training, validation = context.training, context.validation
    learner, labels = _Learner([training], context.seed, context.progress), validation.labels
    logits = {
        name: learner.model(name).native_logits(validation.inputs) for name in _names(context)
    }
    name = first_as_good(logits, labels, errors=2)
    candidates = tuple(
        Candidate(
            name=each,
            average_precision=round(Sweep.of(labels, found).average_precision(), 6),
            log_loss=float(f"{log_losses(found, labels).mean():.4g}"),
            chosen=each == name,
        )
        for each, found in logits.items()
    )
    passing = None
    if len(training) >= MANY_ROWS:
        passing = _passing_share(learner, name, validation, logits[name])

    def refit() -> FittedModel:
        blocks = [each for each in (training, context.gap, validation) if each is not None]
        fitted = _Learner(blocks, context.seed, context.progress).finished(name, passing)
        return replace(fitted, notes=(REFITTED, *fitted.notes), candidates=candidates)

    return replace(learner.finished(name, passing), candidates=candidates, refit=refit)


def _names(context: TrainingContext) -> tuple[str, ...]:
    """The candidates, in order of preference.

    History features tell by their thresholds, which suits trees, so nets are not tried with them.
    """
    if context.training.spec is not None or len(context.training) < MANY_ROWS:
        return TREES, LARGER_TREES
    if context.validation.frauds < MANY_FRAUDS:
        return BLEND, TREES, NETS
    return TREES, BLEND, NETS


def _passing_share(
    learner: "_Learner", name: str, validation: Dataset, full: Floats
) -> float | None:
    """The smallest share that costs no accuracy, or `None` if every row needs the full model."""

    def precision(logits: Floats) -> float:
        return Sweep.of(validation.labels, logits).average_precision()

    first_stage, gates = learner.first_stage(name)
    first, least = first_stage.native_logits(validation.inputs), precision(full) - TOLERANCE
    harmless = (
        s for s, gate in gates.items() if precision(gated_logits(first, full, gate)) >= least
    )
    return next(harmless, None)


class _Learner:
    """Fits the parts of the model on some rows, each at most once."""

    def __init__(self, blocks: Sequence[Dataset], seed: int, progress: Progress) -> None:
        self._inputs = np.concatenate([block.inputs for block in blocks])
        self._labels = np.concatenate([block.labels for block in blocks])
        self._seed, self._progress, self._width = seed, progress, self._inputs.shape[1]
        self._models: dict[str, FittedModel] = {}
        self._first_stage: tuple[FittedModel, dict[float, float]] | None = None

    def model(self, name: str) -> FittedModel:
        if name not in self._models:
            self._models[name] = self._fit(name)
        return self._models[name]

    def first_stage(self, name: str) -> tuple[FittedModel, dict[float, float]]:
        """A small model of the same family, and its gate for each of `PASSING_SHARES`."""
        if self._first_stage is None:
            if name in (NETS, BLEND):
                model = self._nets(is_first_stage=True)
            else:
                model = self._sample.boost(FIRST_STAGE_TREES, FIRST_STAGE_SETTINGS).as_fitted()
            genuine = model.native_logits(self._inputs)[~self._labels]
            gates = {share: float(np.quantile(genuine, 1 - share)) for share in PASSING_SHARES}
            self._first_stage = model, gates
        return self._first_stage

    def finished(self, name: str, passing: float | None) -> FittedModel:
        model, notes = self.model(name), []
        gains = self.model(TREES if name in (NETS, BLEND) else name).gains
        if passing is not None:
            first_stage, gates = self.first_stage(name)
            model = gated(first_stage, model, gates[passing], self._width)
            notes.append(
                f"A small first stage scores every row, and passes about {passing:.0%} of the "
                "genuine ones on to the full model."
            )
        return replace(model, notes=tuple(notes), layers=_diagram(name, passing), gains=gains)

    @cached_property
    def _sample(self) -> TreeSample:
        return TreeSample.of(self._inputs, self._labels, self._seed)

    def _fit(self, name: str) -> FittedModel:
        if name == BLEND:
            return averaged(self.model(TREES), self.model(NETS), self._width)
        if name == NETS:
            return self._nets(is_first_stage=False)
        leaves = self._sample.leaves * (2 if name == LARGER_TREES else 1)
        return self._sample.boost(TREE_COUNT, {"num_leaves": leaves}, self._progress).as_fitted()

    def _nets(self, is_first_stage: bool) -> FittedModel:
        from fraudstream_trainer.learning import net_models  # TensorFlow is slow to import.

        settings = net_models.FIRST_STAGE if is_first_stage else net_models.NETS
        return net_models.fit_nets(settings, self._inputs, self._labels, self._seed, self._progress)


def _diagram(name: str, passing: float | None) -> tuple[LayerInfo, ...]:
    layers, source = [LayerInfo("raw", "Input", ())], "raw"
    if passing is not None:
        layers.append(LayerInfo("first", f"First stage: passes the top {passing:.0%}", ("raw",)))
        source = "first"
    parts = {NETS: "8 nets: dense 48, 24, ReLU"} if name in (NETS, BLEND) else {}
    parts |= {TREES: f"{TREE_COUNT} boosted trees"} if name != NETS else {}
    layers += [LayerInfo(part, words, (source,)) for part, words in parts.items()]
    return (*layers, LayerInfo("logit", "Mean logit" if name == BLEND else "Logit", tuple(parts)))
