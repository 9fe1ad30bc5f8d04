"""Past each limit comes a refusal, in a process whose peak memory is measured."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from onnx import TensorProto, helper, numpy_helper

from fraudstream.errors import FraudstreamError
from fraudstream.model import scoring as model_module
from fraudstream.model.file import BLANK_VERSION, stamp_version
from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source, lines, open_table, parquet
from tests.core.model.test_model import SHIPPED

MEMORY_CAP = 400 << 20
MEGABYTE = 1 << 20

READER = """
import json, sys
from pathlib import Path
from fraudstream.errors import FraudstreamError
from fraudstream.model.scoring import OnnxModel
from fraudstream.model.file import BLANK_VERSION, stamp_version
from fraudstream.tables import Source, open_table

outcomes = []
for path in map(Path, sys.argv[1:]):
    try:
        if path.suffix == ".onnx":
            OnnxModel.load(path)
        with open_table(Source(path)) as table:
            outcomes.append(f"read {sum(map(len, table))} rows")
    except FraudstreamError as error:
        outcomes.append(str(error))
peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10
print(json.dumps([outcomes, peak]))
"""


def assert_outcomes_under_the_cap(expected):
    if sys.platform != "linux":
        pytest.skip("reads the peak memory from /proc")
    output = subprocess.check_output([sys.executable, "-c", READER, *expected])
    outcomes, peak = json.loads(output)
    for outcome, words in zip(outcomes, expected.values(), strict=True):
        assert words in outcome
    assert peak < MEMORY_CAP


def test_outsized_tables_stay_under_the_memory_cap(tmp_path):
    line, header = tmp_path / "line.gz", tmp_path / "header.csv"
    line.write_bytes(gzip.compress(b"a,b\n") + gzip.compress(b"1" * MEGABYTE) * 4000)
    header.write_text(",".join(f"c{n}" for n in range(100_000)) + "\n" + "1," * 99_999 + "1\n")
    with (
        zipfile.ZipFile(
            tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as zipped,
        zipped.open("a.csv", "w") as member,
    ):
        for _ in range(MEMORY_CAP // MEGABYTE):
            member.write(b"1" * MEGABYTE)
    pq.write_table(pa.table({"a": ["x" * 2 * MEGABYTE]}), tmp_path / "cell.parquet")
    shared = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 500_000])
    pq.write_table(pa.table({"a": shared}), tmp_path / "shared.parquet", store_schema=False)
    pq.write_table(pa.table({f"c{n}": [1] for n in range(5001)}), tmp_path / "wide.parquet")
    assert_outcomes_under_the_cap(
        {
            line: "line 2: longer than the limit",
            header: "100,000 columns, above the limit",
            tmp_path / "bomb.zip": "line 1: longer than the limit",
            "/dev/zero": "not utf-8 text",
            tmp_path / "cell.parquet": "column a: a cell of 2,097,152 bytes",
            tmp_path / "shared.parquet": "read 1000 rows",
            tmp_path / "wide.parquet": "5,001 columns, above the limit",
        }
    )


def read(path):
    with open_table(Source(path)) as table:
        return table.read_all()


@pytest.mark.parametrize(
    ("limit", "named"), [("MAX_FOOTER_BYTES", "a footer of"), ("MAX_TEXT_CHUNK_BYTES", "column a")]
)
def test_parquet_is_refused_by_its_stated_sizes(tmp_path, monkeypatch, limit, named):
    monkeypatch.setattr(parquet, limit, 100)
    pq.write_table(pa.table({"a": ["x" * 200]}), tmp_path / "data")
    with pytest.raises(FraudstreamError, match=f"{named}.*over the limit"):
        read(tmp_path / "data")


def test_empty_lines_without_end_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "MAX_EMPTY_LINES", 100)
    (tmp_path / "data").write_bytes(b"a,b\n1,2\n" + b"\n" * 200)
    with pytest.raises(FraudstreamError, match="after line 2: more empty lines"):
        read(tmp_path / "data")


def weight(name, value):
    return numpy_helper.from_array(np.asarray(value), name)


def model_with(*nodes, weights=(), **graph_fields):
    """A model with a sound card, whose score is 0.5 whatever `nodes` make of `extra`."""
    proto = onnx.load_from_string(SHIPPED)
    version = OnnxModel.load().card.version
    tail = [
        helper.make_node("ReduceMax", ["extra"], ["top"], keepdims=0),
        helper.make_node("ReduceMax", ["inputs"], ["row"], axes=[1], keepdims=0),
        helper.make_node("Add", ["row", "top"], ["sum"]),
        helper.make_node("Clip", ["sum", "half", "half"], ["score"]),
        helper.make_node("Cast", ["score"], [proto.graph.output[0].name], to=TensorProto.DOUBLE),
    ]
    weights = [*weights, weight("half", np.float32(0.5))]
    graph = helper.make_graph(
        [*nodes, *tail], "g", proto.graph.input, proto.graph.output, weights, **graph_fields
    )
    proto.graph.CopyFrom(graph)
    for entry in proto.metadata_props:
        entry.value = entry.value.replace(version, BLANK_VERSION)
    return stamp_version(proto.SerializeToString())


def filled(*shape):
    node = helper.make_node(
        "ConstantOfShape", ["shape"], ["extra"], value=weight("", np.ones(1, "f4"))
    )
    return model_with(node, weights=[weight("shape", shape)])


def test_outsized_models_stay_under_the_memory_cap(tmp_path):
    assert OnnxModel(filled(2, 2), "small").score(np.zeros((1, 29), np.float32)).tolist() == [0.5]
    (tmp_path / "zero.onnx").symlink_to("/dev/zero")
    (tmp_path / "greedy.onnx").write_bytes(filled(30_000, 30_000))
    assert_outcomes_under_the_cap(
        {tmp_path / "zero.onnx": "is not a file", tmp_path / "greedy.onnx": "over 1,024 MiB"}
    )


def subgraph(*nodes, inputs=(), weights=()):
    def described(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)

    result = described(nodes[-1].output[0])
    return helper.make_graph(nodes, "inner", list(map(described, inputs)), [result], weights)


def test_a_model_that_runs_on_and_on_is_refused(monkeypatch):
    monkeypatch.setattr(model_module, "TRIAL_SECONDS", 0.2)
    body = subgraph(helper.make_node("Neg", ["x"], ["y"]), inputs=["x"])
    for depth in range(3):
        body = subgraph(
            helper.make_node("Scan", ["steps"], [f"all{depth}"], body=body, num_scan_inputs=1),
            helper.make_node("ReduceMax", [f"all{depth}"], [f"top{depth}"], keepdims=0),
            inputs=[f"x{depth}"],
        )
    scan = helper.make_node("Scan", ["steps"], ["extra"], body=body, num_scan_inputs=1)
    with pytest.raises(FraudstreamError, match=r"takes over 0\.2 s"):
        OnnxModel(model_with(scan, weights=[weight("steps", np.ones(1000, "f4"))]), "slow")


def elsewhere():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[1])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def node(operator, **attributes):
    return helper.make_node(operator, [], ["extra"], **attributes)


def branching(graph):
    return node("If", then_branch=graph, else_branch=graph)


SPARSE = helper.make_sparse_tensor(elsewhere(), weight("at", [0]), [10**10])
CONSTANT = node("Constant", value=elsewhere())


@pytest.mark.parametrize(
    ("named", "nodes", "more"),
    [
        ("another file", [], {"weights": [elsewhere()]}),
        ("another file", [CONSTANT], {}),
        ("another file", [branching(subgraph(branching(subgraph(CONSTANT))))], {}),
        ("another file", [branching(subgraph(node("Neg"), weights=[elsewhere()]))], {}),
        ("sparse", [], {"sparse_initializer": [SPARSE]}),
        ("sparse", [node("Constant", sparse_value=SPARSE)], {}),
        ("custom operator", [node("EPContext", domain="com.microsoft")], {}),
        ("custom operator", [branching(subgraph(node("PyOp", domain="ai.onnx.contrib")))], {}),
        ("Loop", [branching(subgraph(node("Loop")))], {}),
    ],
)
def test_a_model_that_could_reach_outside_itself_is_refused_unopened(named, nodes, more):
    with pytest.raises(FraudstreamError, match=f"holds .*{named}"):
        OnnxModel(model_with(*nodes, **more), "odd")
