"""Combines fitted models into one, in ONNX and natively alike."""

import numpy as np

from fraudstream.batch.batch import Floats
from fraudstream.features.inputs import Inputs
from fraudstream_trainer.export.graphs import Graph
from fraudstream_trainer.models import FittedModel

FADE = 0.1
"""The full model takes over within this many logits above the gate, so that no score jumps."""


def averaged(first: FittedModel, second: FittedModel, width: int) -> FittedModel:
    graph = Graph()
    total = graph.op("Add", _logits(graph, first), _logits(graph, second))
    return FittedModel(
        graph.model(width, graph.op("Mul", total, 0.5)),
        lambda inputs: (first.native_logits(inputs) + second.native_logits(inputs)) / 2,
    )


def gated_logits(first: Floats, full: Floats, gate: float) -> Floats:
    logits: Floats = first + np.clip((first - gate) / FADE, 0, 1) * (full - first)
    return logits


def gated(first_stage: FittedModel, full: FittedModel, gate: float, width: int) -> FittedModel:
    """Only the rows that the first stage puts above `gate` are scored by the full model."""

    def native_logits(inputs: Inputs) -> Floats:
        logits = first_stage.native_logits(inputs)
        if (passing := logits > gate).any():
            logits[passing] = gated_logits(
                logits[passing], full.native_logits(inputs[passing]), gate
            )
        return logits

    graph = Graph()
    op = graph.op
    logits = _logits(graph, first_stage)
    passing = op("Transpose", op("NonZero", op("Greater", logits, gate)))
    passed = op("GatherND", logits, passing)
    share = op("Min", op("Div", op("Sub", passed, gate), FADE), 1.0)
    change = op("Sub", _logits(graph, full, op("GatherND", graph.input, passing)), passed)
    combined = op("ScatterND", logits, passing, op("Add", passed, op("Mul", share, change)))
    return FittedModel(graph.model(width, combined), native_logits)


def _logits(graph: Graph, model: FittedModel, rows: str | None = None) -> str:
    return graph.op("Reshape", graph.in_float64(graph.embed(model.graph, rows)), [-1])
