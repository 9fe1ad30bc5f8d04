"""Reduces a table to the columns that tell frauds from genuine rows best."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.scaling import Scaling

FEATURES = 10


def select_features(count: int, dataset: Dataset) -> NDArray[np.intp]:
    """The columns in which the classes' means lie the most standard deviations apart."""
    frauds, genuine = (
        dataset.inputs[rows].mean(axis=0, dtype=np.float64)
        for rows in (dataset.labels, ~dataset.labels)
    )
    gaps = np.abs(frauds - genuine) / Scaling.standard(dataset.inputs).spread
    return np.sort(np.argsort(-gaps, kind="stable")[:count])


@dataclass(frozen=True)
class FeatureSelection:
    """The inputs of `mlp`, `tree`, `knn` and `svm`: the ten best columns, standardised."""

    positions: NDArray[np.intp]
    scaling: Scaling

    @classmethod
    def of(cls, training: Dataset) -> Self:
        positions = select_features(FEATURES, training)
        return cls(positions, Scaling.standard(training.inputs[:, positions]))

    def apply(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.scaling.apply(inputs[:, self.positions])

    def in_graph(self, graph: Graph) -> str:
        return self.scaling.in_graph(graph, graph.op("Gather", graph.input, self.positions, axis=1))
