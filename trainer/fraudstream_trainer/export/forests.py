"""Writes decision trees into an ONNX graph, so that each row takes its native branch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fraudstream_trainer.export.graphs import TREES_DOMAIN, Graph


@dataclass(frozen=True)
class ForestNode:
    """A row goes to `low` if its value in `column` is at most `threshold`."""

    column: int
    threshold: float
    low: "Tree"
    high: "Tree"


Tree = ForestNode | float
"""A leaf is its value."""


def sum_of_trees(graph: Graph, inputs: str, trees: Iterable[Tree]) -> str:
    """The sum of the leaves that each float32 row reaches, as `[batch, 1]`."""
    nodes: list[tuple[int, int, str, int, float, int, int]] = []
    leaves: list[tuple[int, int, int, float]] = []
    for number, root in enumerate(trees):
        queue = [root]
        for place, node in enumerate(queue):
            if isinstance(node, ForestNode):
                test = ("BRANCH_LEQ", node.column, _rounded_down(node.threshold))
                nodes.append((number, place, *test, len(queue), len(queue) + 1))
                queue += [node.low, node.high]
            else:
                nodes.append((number, place, "LEAF", 0, 0.0, 0, 0))
                leaves.append((number, place, 0, node))
    of_nodes = (
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
    )
    of_leaves = ("treeids", "nodeids", "ids", "weights")
    names = [f"nodes_{name}" for name in of_nodes] + [f"target_{name}" for name in of_leaves]
    columns = [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]
    attributes: dict[str, Any] = dict(zip(names, columns, strict=True))
    return graph.op("TreeEnsembleRegressor", inputs, domain=TREES_DOMAIN, n_targets=1, **attributes)


def _rounded_down(threshold: float) -> float:
    """The float32 that parts float32 values as `threshold` does. The nearest one may not."""
    nearest = np.float32(threshold)
    return float(nearest if float(nearest) <= threshold else np.nextafter(nearest, -np.inf))
