"""Our own model: a cascade. A small net screens every row, and stronger models rescore the top.

With a few hundred frauds, one net cannot do both jobs. Held back hard, it ranks the unremarkable
frauds well and confuses the top; let loose, it sorts the top and scatters the rest. So the screen
orders the bottom 98%. Rows above that gate are lifted by an ensemble of nets and by boosted trees,
which err in different ways and cost little on 2% of rows. Both lifts fade in, so no score jumps.

History's features tell by their thresholds, so there more rows pass and the trees weigh most.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.export.forests import sum_of_trees
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.boosting import BoostedTrees, boost
from fraudstream_trainer.learning.ensemble import Ensemble, EnsembleSettings, train_ensemble
from fraudstream_trainer.learning.nets import Tensor, as_fitted, keras, reset_and_seed, tf
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, LayerInfo, TrainingContext

SPECIALISTS = EnsembleSettings(8, (48, 24), steps=1200, frauds_per_step=4, weight_decay=0.05)
SPECIALISTS_FLOOR = -3.0


@dataclass(frozen=True)
class Architecture:
    """Above the gate each part has a weight, and raises the rows whose logit exceeds its floor."""

    screen: EnsembleSettings
    gate_quantile: float
    """Of the genuine rows' logits from the screen."""
    trees: int
    tree_settings: dict[str, float]
    screen_weight: float
    specialists_weight: float
    trees_weight: float
    trees_floor: float

    @property
    def diagram(self) -> tuple[LayerInfo, ...]:
        return (
            LayerInfo("raw", "Input", ()),
            LayerInfo("features", "Robust scaling, soft square root", ("raw",)),
            LayerInfo("screen", "Screen: dense 64, ReLU", ("features",)),
            LayerInfo("gate", f"Top {1 - self.gate_quantile:.0%} only", ("screen",)),
            LayerInfo("specialists", "8 nets: dense 48, 24, ReLU", ("features", "gate")),
            LayerInfo("trees", f"{self.trees} boosted trees", ("raw", "gate")),
            LayerInfo("logit", "Screen + lifts", ("screen", "specialists", "trees")),
        )


SMALL_TREES = {"num_leaves": 8, "min_data_in_leaf": 10, "lambda_l2": 3.0}
OWN_COLUMNS = Architecture(
    screen=EnsembleSettings(
        1, (64,), steps=800, frauds_per_step=8, weight_decay=1.5, fraud_noise=0.3
    ),
    gate_quantile=0.98,
    trees=100,
    tree_settings=SMALL_TREES | {"learning_rate": 0.06, "feature_fraction": 0.3},
    screen_weight=0.18,
    specialists_weight=0.36,
    trees_weight=0.45,
    trees_floor=-5.0,
)
WITH_HISTORY = Architecture(
    screen=EnsembleSettings(1, (64,), steps=1500, frauds_per_step=16, weight_decay=0.1),
    gate_quantile=0.95,
    trees=200,
    tree_settings=SMALL_TREES
    | {"learning_rate": 0.04, "feature_fraction": 0.5, "max_delta_step": 2},
    screen_weight=0.05,
    specialists_weight=0.1,
    trees_weight=0.85,
    trees_floor=-7.0,
)

QUARTILE_RANGE = 1.35
"""Of a normal distribution."""


def fit(context: TrainingContext) -> FittedModel:
    def refit() -> FittedModel:
        gap = () if context.gap is None else (context.gap,)
        fitted = _fit(context, (context.training, *gap, context.validation), done=0.5)
        note = (
            "Refitted on the training and validation rows together. The calibration, the threshold "
            "and the validation figures come from a fit on the training rows alone."
        )
        return replace(fitted, notes=(note,))

    return replace(_fit(context, (context.training,), done=0.0), refit=refit)


def _fit(context: TrainingContext, blocks: tuple[Dataset, ...], done: float) -> FittedModel:
    architecture = OWN_COLUMNS if context.training.spec is None else WITH_HISTORY
    reset_and_seed(context.seed)
    random = np.random.default_rng(context.seed)
    inputs = np.concatenate([block.inputs for block in blocks])
    labels = np.concatenate([block.labels for block in blocks])
    columns, amount = blocks[0].columns, blocks[0].roles.amount
    prepare = _Features(inputs, columns.index(amount) if amount in columns else None)
    features = np.asarray(prepare(inputs))

    def train(settings: EnsembleSettings, name: str, start: float, share: float) -> Ensemble:
        def report(fraction: float) -> None:
            context.progress(done + start + share * fraction, name)

        return train_ensemble(settings, features, labels, random, report)

    screen = train(architecture.screen, "the screen", 0.0, 0.1)
    specialists = train(SPECIALISTS, "the specialists", 0.1, 0.4)
    parts = np.array_split(features, len(features) // 100_000 + 1)
    screened = np.concatenate([screen.mean_logit(part) for part in parts])
    gate = float(np.quantile(screened[~labels], architecture.gate_quantile))
    passed = screened >= gate
    trees = boost(
        inputs[passed],
        labels[passed],
        architecture.trees,
        architecture.tree_settings | {"seed": context.seed},
    )

    def logit(raw: Tensor) -> Tensor:
        rows = prepare(raw)
        screened = screen.mean_logit(rows)
        passing = tf.where(screened > gate)
        above = tf.gather_nd(screened, passing) - gate
        lift = tf.nn.relu(specialists.mean_logit(tf.gather_nd(rows, passing)) - SPECIALISTS_FLOOR)
        blend = (
            architecture.screen_weight * above
            + architecture.specialists_weight * tf.minimum(above, 1) * lift
        )
        return tf.tensor_scatter_nd_update(screened, passing, gate + blend)[:, None]

    raw = keras.Input((len(columns),), name="raw")
    net = keras.Model(raw, keras.layers.Lambda(logit, output_shape=(1,))(raw))
    return _lifted_by_trees(as_fitted(net), trees, gate, len(columns), architecture)


def _lifted_by_trees(
    nets: FittedModel, trees: BoostedTrees, gate: float, width: int, architecture: Architecture
) -> FittedModel:
    def native_logits(inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        logits = nets.native_logits(inputs)
        passing = logits > gate
        if passing.any():
            fade = (
                np.minimum(logits[passing] - gate, architecture.screen_weight)
                / architecture.screen_weight
            )
            lift = np.maximum(trees.logits(inputs[passing]) - architecture.trees_floor, 0)
            logits[passing] += architecture.trees_weight * fade * lift
        return logits

    graph = Graph()
    op = graph.op
    logits = op("Reshape", graph.in_float64(graph.embed(nets.graph)), [-1])
    passing = op("Transpose", op("NonZero", op("Greater", logits, gate)))
    passed = op("GatherND", logits, passing)
    fade = op("Min", op("Sub", passed, gate), architecture.screen_weight)
    tree_logits = sum_of_trees(graph, op("GatherND", graph.input, passing), trees.trees())
    tree_logits = op("Reshape", graph.in_float64(tree_logits), [-1])
    lift = op(
        "Mul",
        op("Max", op("Sub", tree_logits, architecture.trees_floor), 0.0),
        architecture.trees_weight / architecture.screen_weight,
    )
    lifted = op("ScatterND", logits, passing, op("Add", passed, op("Mul", fade, lift)))
    return FittedModel(graph.model(width, lifted), native_logits, layers=architecture.diagram)


class _Features:
    """Tames heavy tails with square roots, which onnxruntime takes far quicker than logarithms."""

    def __init__(self, inputs: NDArray[np.float32], amount: int | None) -> None:
        self._amount = amount
        scaling = Scaling.robust(np.asarray(self._shrink_amount(inputs)))
        self._centre = scaling.centre.astype(np.float32)
        self._factor = (QUARTILE_RANGE / scaling.spread).astype(np.float32)

    def __call__(self, raw: Tensor) -> Tensor:
        scaled = (self._shrink_amount(raw) - self._centre) * self._factor
        return scaled / tf.sqrt(1 + tf.abs(scaled))

    def _shrink_amount(self, raw: Tensor) -> Tensor:
        """To about its fourth root, with its sign."""
        if self._amount is None:
            return raw
        at = self._amount
        amount = raw[:, at : at + 1]
        root = tf.sqrt(1 + tf.abs(amount))
        return tf.concat([raw[:, :at], amount / root / tf.sqrt(root), raw[:, at + 1 :]], axis=1)
