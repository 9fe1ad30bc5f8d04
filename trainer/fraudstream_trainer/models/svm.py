"""A support vector machine on the ten features of `mlp`, without duplicate rows.

Left open by its source: a Gaussian kernel with gamma 0.01, C = 1, and a sample of 20,000 rows that
keeps the frauds. The score is the signed distance from the boundary.
"""

from sklearn.svm import SVC

from fraudstream_trainer.data.samples import at_most, sample_notes, without_duplicates
from fraudstream_trainer.export.graphs import Graph, squared_distances
from fraudstream_trainer.learning.feature_selection import FeatureSelection
from fraudstream_trainer.models import FittedModel, TrainingContext

SAMPLE = 20_000
GAMMA = 0.01


def fit(context: TrainingContext) -> FittedModel:
    distinct = without_duplicates(context.training)
    selection = FeatureSelection.of(distinct)
    sample = at_most(SAMPLE, distinct, context.seed)
    machine = SVC(gamma=GAMMA).fit(selection.apply(sample.inputs), sample.labels)

    def margin(row: Graph) -> str:
        distances = squared_distances(row, machine.support_vectors_)
        kernel = row.op("Exp", row.op("Mul", distances, -GAMMA))
        return row.op("Gemm", kernel, machine.dual_coef_.T, machine.intercept_)

    graph = Graph()
    margins = graph.row_by_row(selection.in_graph(graph), len(selection.positions), margin)
    return FittedModel(
        graph.model(len(sample.columns), margins),
        lambda inputs: machine.decision_function(selection.apply(inputs)),
        sample_notes(sample, distinct),
    )
