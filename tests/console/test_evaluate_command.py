import gzip
import json
from itertools import islice

import pytest

from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source, open_table
from tests.batches import matrix
from tests.in_process import invoke
from tests.trainer import made_up


def test_the_real_file_is_measured_on_its_last_fifth_only(real_data):
    run = invoke("evaluate", real_data / "creditcard.csv.gz", "--json")
    result, held_out = json.loads(run.stdout), OnnxModel.load().card.metrics["test"]
    assert "Left out 227,845 of 284,807 rows" in run.stderr
    assert (result["transactions"], result["frauds"]) == (56_962, 75)
    assert {name: result[name] for name in held_out} == pytest.approx(held_out, abs=1e-4)


@pytest.mark.parametrize("name", ["ulb-saved-by-excel.csv", "ulb-pandas-index.csv"])
def test_learnt_rows_are_recognised_in_resaved_and_reordered_copies(real_data, name):
    model = OnnxModel.load()
    with open_table(Source(real_data / "as-saved" / name), inputs=model.card.inputs) as table:
        rows = table.read_all()
    learnt = model.learnt_from(matrix(rows, model.card.inputs), rows.times)
    assert (learnt == (rows.times <= model.card.training.last_time)).all()
    assert rows.labels[~learnt].sum() == 75


def test_a_file_that_was_learnt_in_full_gives_no_figures(real_data, tmp_path):
    with gzip.open(real_data / "creditcard.csv.gz") as file:
        (tmp_path / "head.csv").write_bytes(b"".join(islice(file, 101)))
    run = invoke("evaluate", tmp_path / "head.csv", status=1)
    assert "learnt from all 100 rows" in run.stderr
    assert run.stdout == ""


def test_every_row_of_an_unrelated_file_counts(tmp_path):
    made_up.write_csv(tmp_path / "other.csv", 2000, fraud_rate=0.02)
    run = invoke("evaluate", tmp_path / "other.csv")
    assert "learnt from none of these 2,000 rows" in run.stderr
    assert ["transactions", "2,000"] in [line.split() for line in run.stdout.splitlines()]


def test_a_file_without_labels_is_refused(tmp_path):
    made_up.write_csv(tmp_path / "other.csv", 10)
    run = invoke("evaluate", tmp_path / "other.csv", "--drop", "Class", status=1)
    assert "has no label column" in run.stderr
