"""Writes ONNX graphs by hand, for the models whose converters score wrongly or without bound."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, compose, helper, numpy_helper

OPSET = 17
TREES_DOMAIN = "ai.onnx.ml"


class Graph:
    """Grows by one operator at a time. A tensor is known by its name; the input is `input`."""

    def __init__(self, prefix: str = "g") -> None:
        self.input = f"{prefix}_input"
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def op(self, kind: str, *operands: ArrayLike, outputs: int = 1, **attributes: Any) -> str:
        """Add an operator, and name its first output. Operands that are no names become weights."""
        inputs = [each if isinstance(each, str) else self._weight(each) for each in operands]
        names = [f"{self._prefix}_{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names[0]

    def embed(self, model: onnx.ModelProto, rows: str | None = None) -> str:
        """Add a graph of one input and one output, fed by `rows` or else by this input."""
        rows = rows or self.input
        inner = compose.add_prefix(model, f"{self._prefix}_{len(self.nodes)}_").graph
        for node in inner.node:
            node.input[:] = [rows if n == inner.input[0].name else n for n in node.input]
        self.nodes += inner.node
        self.weights += inner.initializer
        return str(inner.output[0].name)

    def in_float64(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.DOUBLE)

    def row_by_row(self, rows: str, width: int, body: "Callable[[Graph], str]") -> str:
        """Run `body` on each float64 row as `[1, width]`, for a `[1, 1]` result.

        What `body` computes is held for one row at a time, however large the batch.
        """
        inner = Graph(f"{self._prefix}_row")
        result = body(inner)
        step = inner._finish(
            helper.make_tensor_value_info(inner.input, TensorProto.DOUBLE, [1, width]),
            helper.make_tensor_value_info(result, TensorProto.DOUBLE, [1, 1]),
        )
        return self.op("Scan", self.op("Unsqueeze", rows, [1]), body=step, num_scan_inputs=1)

    def model(self, width: int, logits: str) -> onnx.ModelProto:
        """The graph from float32 `[batch, width]` to `logits`, which has one number a row."""
        flat = self.op("Reshape", self.in_float64(logits), [-1])
        graph = self._finish(
            helper.make_tensor_value_info(self.input, TensorProto.FLOAT, ["batch", width]),
            helper.make_tensor_value_info(flat, TensorProto.DOUBLE, ["batch"]),
        )
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(TREES_DOMAIN, 3)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets)

    def _finish(self, source: onnx.ValueInfoProto, result: onnx.ValueInfoProto) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self._prefix, [source], [result], self.weights)

    def _weight(self, value: ArrayLike) -> str:
        name = f"{self._prefix}_w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def squared_distances(row: Graph, points: NDArray[np.float64]) -> str:
    """From the input of a `row_by_row` body to each of `points`, as `[1, len(points)]`."""
    partial = row.op("Gemm", row.input, -2 * points.T, np.square(points).sum(axis=1))
    return row.op("Add", partial, row.op("ReduceSumSquare", row.input, axes=[1]))
