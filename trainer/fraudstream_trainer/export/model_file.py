"""Builds the model file: a fitted graph, its calibration and its card."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from fraudstream.errors import FraudstreamError
from fraudstream.model.card import ModelCard
from fraudstream.model.file import (
    CARD_KEY,
    LEARNT_ROWS_KEY,
    MAX_MODEL_BYTES,
    open_session,
    stamp_version,
)
from fraudstream.model.fingerprints import RowSet
from fraudstream_trainer.learning.calibration import KNEE, Calibration

INPUT, OUTPUT = "inputs", "probability"
TOLERANCE = 1e-4
"""How far a probability from ONNX may lie from the native model's."""

BATCH = 8192


def calibrated(fitted: onnx.ModelProto, calibration: Calibration) -> onnx.ModelProto:
    """Extend a graph of logits into one of probabilities.

    The sigmoid is spelt out in float64: onnxruntime's float32 one saturates and is not monotonic.
    """
    nodes, weights, logits = _in_canonical_form(fitted.graph)
    constants = {
        "flat": np.array([-1], np.int64),
        "minus_slope": np.array(-calibration.slope, np.float64),
        "intercept": np.array(calibration.intercept, np.float64),
        "knee": np.array(KNEE, np.float64),
        "minus_knee": np.array(-KNEE, np.float64),
        "one": np.array(1, np.float64),
    }
    weights += [numpy_helper.from_array(value, name) for name, value in constants.items()]
    nodes += [
        helper.make_node("Reshape", [logits, "flat"], ["logit32"]),
        helper.make_node("Cast", ["logit32"], ["logit"], to=TensorProto.DOUBLE),
        helper.make_node("Mul", ["logit", "minus_slope"], ["sloped"]),
        helper.make_node("Sub", ["sloped", "intercept"], ["log_odds_against"]),
        helper.make_node("Clip", ["log_odds_against", "minus_knee", "knee"], ["within"]),
        helper.make_node("Sub", ["log_odds_against", "within"], ["beyond"]),
        helper.make_node("Abs", ["beyond"], ["excess"]),
        helper.make_node("Add", ["excess", "one"], ["growth"]),
        helper.make_node("Sign", ["beyond"], ["side"]),
        helper.make_node("Log", ["growth"], ["log_growth"]),
        helper.make_node("Mul", ["side", "log_growth"], ["tail"]),
        helper.make_node("Add", ["within", "tail"], ["bent"]),
        helper.make_node("Exp", ["bent"], ["odds_against"]),
        helper.make_node("Add", ["odds_against", "one"], ["one_in"]),
        helper.make_node("Div", ["one", "one_in"], [OUTPUT]),
    ]
    width = fitted.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    graph = helper.make_graph(
        nodes,
        "fraudstream",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", width])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.DOUBLE, ["batch"])],
        weights,
    )
    domains = {node.domain for node in nodes}
    model = helper.make_model(
        graph,
        producer_name="fraudstream",
        ir_version=fitted.ir_version,
        opset_imports=[opset for opset in fitted.opset_import if opset.domain in domains],
    )
    onnx.checker.check_model(model, full_check=True)
    return model


def _in_canonical_form(
    graph: onnx.GraphProto,
) -> tuple[list[onnx.NodeProto], list[TensorProto], str]:
    """The nodes, the weights and the output's name, ordered and named by the graph's shape alone.

    Converters order and number them differently from run to run, which would change the version.
    """
    makers = {output: node for node in graph.node for output in node.output}
    stored = {weight.name: weight for weight in graph.initializer}
    names = {"": "", graph.input[0].name: INPUT}
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []

    def name(tensor: str) -> str:
        return names.setdefault(tensor, f"t{len(names)}")

    def visit(tensor: str) -> str:
        if tensor in names:
            return names[tensor]
        if tensor in stored:
            value = numpy_helper.to_array(stored[tensor])
            weights.append(numpy_helper.from_array(value, name(tensor)))
        else:
            old = makers[tensor]
            inputs = [visit(each) for each in old.input]
            outputs = [name(each) for each in old.output]
            nodes.append(helper.make_node(old.op_type, inputs, outputs, domain=old.domain))
            nodes[-1].attribute.extend(sorted(old.attribute, key=lambda each: each.name))
        return names[tensor]

    return nodes, weights, visit(graph.output[0].name)


def verified_scores(
    graph: onnx.ModelProto, inputs: NDArray[np.float32], native: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The graph's scores. Raises `FraudstreamError` unless they agree with the native ones."""
    session = open_session(graph.SerializeToString())
    batches = (inputs[start : start + BATCH] for start in range(0, len(inputs), BATCH))
    scores = np.concatenate([session.run(None, {INPUT: batch})[0] for batch in batches])
    gaps = np.abs(scores - native)
    if disagreeing := np.count_nonzero(~(gaps <= TOLERANCE)):
        raise FraudstreamError(
            f"export refused: ONNX and the trained model disagree on {disagreeing:,} of "
            f"{len(scores):,} rows, by up to {gaps.max():.2g} ({TOLERANCE:g} is allowed); "
            "look for extreme values in the data, or reinstall the 'train' extra"
        )
    return scores


def model_file(graph: onnx.ModelProto, card: ModelCard, learnt_rows: RowSet) -> bytes:
    """The bytes of the finished file. `card.version` must be `BLANK_VERSION`."""
    model = onnx.ModelProto()
    model.CopyFrom(graph)
    unsaid = {
        name for name in ("stored_schema", "derived", "history") if getattr(card, name) is None
    }
    helper.set_model_props(
        model,
        {CARD_KEY: card.model_dump_json(exclude=unsaid), LEARNT_ROWS_KEY: learnt_rows.encode()},
    )
    if model.ByteSize() > MAX_MODEL_BYTES:
        raise FraudstreamError(
            f"the model would be over the limit of {MAX_MODEL_BYTES // 2**20} MiB: "
            "train it on fewer rows"
        )
    return stamp_version(model.SerializeToString())
