"""A normal density for each selected feature, fitted on genuine rows; a low product is fraud.

On the ULB columns the features are its source's: V4, V11, V12, V14, V16 to V19, and the hour. In
other tables they are the eight most informative columns, the amount as its logarithm, and the hour.
The hour reads the time as seconds. It is left out unless the training rows span a whole day.

The score is log(1 + the sum of squared z-scores). That falls as the density rises, and has no
heavy tail to drag the calibration. The source's threshold, a power of alpha, is one cut of it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.feature_selection import select_features
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, TrainingContext

PUBLISHED_FEATURES = ("V4", "V11", "V12", "V14", "V16", "V17", "V18", "V19")
HOUR, HOURS_A_DAY = 3600.0, 24.0


@dataclass(frozen=True)
class Features:
    """Positions of the columns that are taken as they are, as a logarithm, and as an hour."""

    plain: list[int]
    logged: list[int]
    hourly: list[int]

    @classmethod
    def of(cls, training: Dataset) -> Self:
        columns, roles = training.columns, training.roles
        timed = columns[-1] == roles.time
        if training.is_ulb:
            chosen = [columns.index(name) for name in PUBLISHED_FEATURES]
        else:
            untimed = replace(training, inputs=training.inputs[:, :-1]) if timed else training
            chosen = select_features(len(PUBLISHED_FEATURES), untimed).tolist()
        spans_a_day = timed and np.ptp(training.inputs[:, -1]) >= HOUR * HOURS_A_DAY
        return cls(
            plain=[each for each in chosen if columns[each] != roles.amount],
            logged=[each for each in chosen if columns[each] == roles.amount],
            hourly=[len(columns) - 1] if spans_a_day else [],
        )

    def apply(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        plain, amounts, seconds = (
            inputs[:, each].astype(np.float64) for each in (self.plain, self.logged, self.hourly)
        )
        return np.hstack([plain, np.log1p(np.abs(amounts)), seconds // HOUR % HOURS_A_DAY])

    def in_graph(self, graph: Graph) -> str:
        op = graph.op

        def taken(positions: list[int]) -> str:
            return graph.in_float64(op("Gather", graph.input, positions, axis=1))

        parts = [taken(self.plain)] if self.plain else []
        if self.logged:
            parts.append(op("Log", op("Add", op("Abs", taken(self.logged)), 1.0)))
        if self.hourly:
            hours = op("Floor", op("Div", taken(self.hourly), HOUR))
            days = op("Floor", op("Div", hours, HOURS_A_DAY))
            parts.append(op("Sub", hours, op("Mul", days, HOURS_A_DAY)))
        return op("Concat", *parts, axis=1)


@dataclass(frozen=True)
class Density:
    features: Features
    normals: Scaling

    @classmethod
    def of(cls, training: Dataset) -> Self:
        features = Features.of(training)
        return cls(features, Scaling.standard(features.apply(training.inputs[~training.labels])))

    def squared_z(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.asarray(np.square(self.normals.apply(self.features.apply(inputs))).sum(axis=1))


def fit(context: TrainingContext) -> FittedModel:
    density = Density.of(context.training)
    graph = Graph()
    z_scores = density.normals.in_graph(graph, density.features.in_graph(graph))
    logits = graph.op("Log", graph.op("Add", graph.op("ReduceSumSquare", z_scores, axes=[1]), 1.0))
    return FittedModel(
        graph.model(len(context.training.columns), logits),
        lambda inputs: np.log1p(density.squared_z(inputs)),
    )
