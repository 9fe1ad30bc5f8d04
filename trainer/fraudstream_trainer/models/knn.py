"""The five nearest neighbours on the ten features of `mlp`, without duplicate rows.

Left open by its source: five neighbours, Euclidean distance, and a sample of 20,000 rows that keeps
the frauds. Frauds win the vote of five exactly when the third-nearest fraud is nearer than the
third-nearest genuine row, so the score is the log ratio of those two distances. It is positive when
the vote says fraud, ranks more finely than six counts, and does not jump where neighbours tie.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from fraudstream_trainer.data.samples import at_most, sample_notes, without_duplicates
from fraudstream_trainer.export.graphs import Graph, squared_distances
from fraudstream_trainer.learning.feature_selection import FeatureSelection
from fraudstream_trainer.models import FittedModel, TrainingContext

SAMPLE = 20_000
MAJORITY = 3
SOFTENING = 100.0
"""Added to both squared distances. It keeps the score finite at a copy of learnt rows, and ranks a
wide gap far from every learnt row above a narrow one among them. It never changes the vote."""


def fit(context: TrainingContext) -> FittedModel:
    distinct = without_duplicates(context.training)
    selection = FeatureSelection.of(distinct)
    sample = at_most(SAMPLE, distinct, context.seed)
    points = selection.apply(sample.inputs)
    classes = (points[~sample.labels], points[sample.labels])
    searches = [
        NearestNeighbors(n_neighbors=min(MAJORITY, len(each)), algorithm="brute").fit(each)
        for each in classes
    ]

    def native_logits(inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        rows = selection.apply(inputs)
        genuine, fraud = (each.kneighbors(rows)[0][:, -1] ** 2 + SOFTENING for each in searches)
        return np.asarray(np.log(genuine / fraud))

    def logit(row: Graph) -> str:
        return row.op("Log", row.op("Div", *(_deciding_distance(row, each) for each in classes)))

    graph = Graph()
    logits = graph.row_by_row(selection.in_graph(graph), points.shape[1], logit)
    notes = sample_notes(sample, distinct)
    return FittedModel(graph.model(len(sample.columns), logits), native_logits, notes)


def _deciding_distance(row: Graph, points: NDArray[np.float64]) -> str:
    count = min(MAJORITY, len(points))
    nearest = row.op("TopK", squared_distances(row, points), [count], largest=0, outputs=2)
    return row.op("Add", row.op("ReduceMax", nearest, axes=[1]), SOFTENING)
