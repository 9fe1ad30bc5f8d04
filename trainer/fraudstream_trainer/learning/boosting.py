"""Gradient-boosted trees from LightGBM, trained reproducibly."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.export.forests import ForestNode, Tree, sum_of_trees
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.models import FittedModel, Progress

COMMON = {
    "objective": "binary",
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class BoostedTrees:
    booster: Any

    def logits(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.asarray(self.booster.predict(inputs, raw_score=True, num_threads=1))

    def trees(self) -> list[Tree]:
        return [_tree(each["tree_structure"]) for each in self.booster.dump_model()["tree_info"]]

    def gains(self) -> NDArray[np.float64]:
        """How much the splits on each input lowered the loss."""
        return np.asarray(self.booster.feature_importance("gain"))

    def as_fitted(self) -> FittedModel:
        graph = Graph()
        logits = sum_of_trees(graph, graph.input, self.trees())
        model = graph.model(self.booster.num_feature(), logits)
        return FittedModel(model, self.logits, gains=self.gains())


def boost(
    inputs: NDArray[np.float32],
    labels: NDArray[np.bool_],
    trees: int,
    settings: dict[str, float],
    progress: Progress = lambda fraction, detail: None,
    weights: NDArray[np.float64] | None = None,
) -> BoostedTrees:
    def report(state: Any) -> None:
        progress((state.iteration + 1) / trees, f"tree {state.iteration + 1}")

    rows = lightgbm.Dataset(inputs, labels, weight=weights)
    return BoostedTrees(lightgbm.train(COMMON | settings, rows, trees, callbacks=[report]))


def _tree(node: dict[str, Any]) -> Tree:
    if "leaf_value" in node:
        return float(node["leaf_value"])
    low, high = _tree(node["left_child"]), _tree(node["right_child"])
    return ForestNode(node["split_feature"], node["threshold"], low, high)
