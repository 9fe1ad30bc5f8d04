"""Brings columns to a like scale, by statistics of the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.export.graphs import Graph

PRINCIPAL_COMPONENTS = ULB_INPUTS[:-1]


@dataclass(frozen=True)
class Scaling:
    """(value - centre) / spread. A constant column has a spread of 1."""

    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    @classmethod
    def standard(cls, values: NDArray[np.floating]) -> Self:
        """By the mean and the standard deviation."""
        deviation = values.std(axis=0, dtype=np.float64)
        varies = values.min(axis=0) < values.max(axis=0)
        return cls(values.mean(axis=0, dtype=np.float64), np.where(varies, deviation, 1))

    @classmethod
    def robust(cls, values: NDArray[np.floating]) -> Self:
        """By the median, and the interquartile range or else the standard deviation."""
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0).astype(np.float64)
        return cls(median, np.where(high > low, high - low, cls.standard(values).spread))

    def except_components(self, dataset: Dataset) -> Self:
        """Leave the ULB file's V1..V28 as they are. Other tables use those names too."""
        spared = np.isin(dataset.columns, PRINCIPAL_COMPONENTS) & dataset.is_ulb
        return type(self)(np.where(spared, 0, self.centre), np.where(spared, 1, self.spread))

    def apply(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        return (values.astype(np.float64) - self.centre) / self.spread

    def in_graph(self, graph: Graph, values: str) -> str:
        centred = graph.op("Sub", graph.in_float64(values), self.centre)
        return graph.op("Div", centred, self.spread)
