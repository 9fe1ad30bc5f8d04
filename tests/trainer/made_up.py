"""A made-up history, and a model that trains in no time: this module is all that a model needs."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fraudstream.batch.roles import ULB_COLUMNS, Roles
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.split_file import batch_of
from fraudstream_trainer.models import FittedModel


def dataset(rows=4000, seed=0, fraud_rate=0.05, timed=True, width=12):
    random = np.random.default_rng(seed)
    labels = random.random(rows) < fraud_rate
    inputs = (random.normal(size=(rows, width)) + 0.8 * labels[:, None]).astype(np.float32)
    roles = Roles(label="fraud", time="when" if timed else None, amount="amount")
    batch = batch_of(roles, labels, np.arange(rows, dtype=np.float64), random.uniform(1, 100, rows))
    return Dataset("made-up.csv", batch, tuple(f"x{number}" for number in range(width)), inputs)


def changed(dataset, **changes):
    """Like `dataclasses.replace`, but also for the roles, labels, times and amounts."""
    names = ("roles", "labels", "times", "amounts")
    roles, labels, times, amounts = (changes.pop(name, getattr(dataset, name)) for name in names)
    roles = replace(roles, amount=None) if amounts is None else roles
    return replace(dataset, batch=batch_of(roles, labels, times, amounts), **changes)


def linear_graph(weights):
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["logit"])],
        "linear",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, len(weights)])],
        [helper.make_tensor_value_info("logit", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.asarray(weights, np.float32)[:, None], "w")],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def fit(context):
    inputs, labels = context.training.inputs, context.training.labels
    weights = inputs[labels].mean(axis=0) - inputs[~labels].mean(axis=0)
    return FittedModel(linear_graph(weights), lambda rows: rows.astype(np.float64) @ weights)


def write_csv(path, rows, fraud_rate=0.05):
    """A history under the ULB column names."""
    made = dataset(rows, fraud_rate=fraud_rate, width=28)
    table = np.column_stack([made.times, made.inputs, made.amounts, made.labels])
    np.savetxt(path, table, "%.9g", ",", header=",".join(ULB_COLUMNS), comments="")
