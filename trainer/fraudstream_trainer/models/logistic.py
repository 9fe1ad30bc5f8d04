"""A baseline: logistic regression on every input, standardised, with an L2 penalty of C = 1."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.learning.scaling import Scaling
from fraudstream_trainer.models import FittedModel, TrainingContext


def fit(context: TrainingContext) -> FittedModel:
    training = context.training
    scaling = Scaling.standard(training.inputs)
    regression = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    regression.fit(scaling.apply(training.inputs), training.labels)
    # The solver's last bits vary with the number of BLAS threads; the model's version must not.
    weights, bias = (
        each.astype(np.float32).astype(np.float64)
        for each in (regression.coef_.T, regression.intercept_)
    )
    graph = Graph()
    logits = graph.op("Gemm", scaling.in_graph(graph, graph.input), weights, bias)
    return FittedModel(
        graph.model(len(training.columns), logits),
        lambda inputs: regression.decision_function(scaling.apply(inputs)),
    )
