"""One decision tree on the ten features of `mlp`, without duplicate rows.

Left open by its source: it splits by entropy, to a depth of 6, with at least 10 rows a leaf. A leaf
gives the log-odds of its rows, and one more row at the overall fraud rate keeps them finite. The
features stay unscaled: scaling moves no split, and its rounding would send rows the wrong way.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from fraudstream_trainer.data.samples import without_duplicates
from fraudstream_trainer.export.forests import ForestNode, Tree, sum_of_trees
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.feature_selection import FeatureSelection
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext) -> FittedModel:
    training = without_duplicates(context.training)
    positions = FeatureSelection.of(training).positions
    classifier = DecisionTreeClassifier(
        criterion="entropy", max_depth=6, min_samples_leaf=10, random_state=context.seed
    ).fit(training.inputs[:, positions], training.labels)
    nodes = classifier.tree_
    rate = training.frauds / len(training)
    genuine, frauds = nodes.value[:, 0].T * nodes.n_node_samples
    log_odds = np.log((frauds + rate) / (genuine + 1 - rate))

    def subtree(node: int) -> Tree:
        low, high = nodes.children_left[node], nodes.children_right[node]
        if low == high:
            return float(log_odds[node])
        column = int(positions[nodes.feature[node]])
        return ForestNode(column, float(nodes.threshold[node]), subtree(low), subtree(high))

    graph = Graph()
    return FittedModel(
        graph.model(len(training.columns), sum_of_trees(graph, graph.input, [subtree(0)])),
        lambda inputs: log_odds[classifier.apply(inputs[:, positions])],
    )
