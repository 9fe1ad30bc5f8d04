import csv
import io

import pytest

from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.prediction import predict_file
from fraudstream.tables import Source, open_table
from fraudstream_producer.synthetic import write_synthetic
from tests.batches import matrix
from tests.in_process import invoke
from tests.topics import FRAUD, GENUINE


def as_csv(*rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


def test_every_row_gets_the_models_score_in_order(tmp_path):
    source, out, model = Source(tmp_path / "in.parquet"), tmp_path / "out.csv", OnnxModel.load()
    write_synthetic(source.path, 20_000, fraud_rate=0.01)
    totals = predict_file(model, source, out)
    with open_table(source) as table:
        scores = model.score(matrix(table.read_all(), ULB_INPUTS))
    header, *rows = csv.reader(out.read_text().splitlines())
    ids, written, alerts = zip(*rows, strict=True)
    assert header == ["id", "score", "alert"]
    assert ids == tuple(map(str, range(1, 20_001)))
    assert list(map(float, written)) == pytest.approx(scores, abs=1e-6)
    assert [alert == "1" for alert in alerts] == list(scores >= model.card.threshold)
    assert totals.alerts == alerts.count("1") > 0


def test_kept_text_cannot_run_as_a_formula_and_only_alerts_have_reasons(cli):
    data = as_csv(FRAUD | {"note": "=1+1"}, GENUINE | {"note": "-5"})
    result = cli("predict", "-", "--out", "-", "--keep", "note", "--reasons", input=data)
    fraud, genuine = csv.DictReader(result.stdout.splitlines())
    assert (fraud["note"], genuine["note"]) == ("'=1+1", "-5")
    assert (fraud["reasons"][:1], genuine["reasons"]) == ("V", "")


def test_a_bad_row_leaves_the_old_output_unless_it_is_skipped_and_saved(tmp_path):
    (tmp_path / "in.csv").write_text(as_csv(GENUINE, GENUINE | {"V2": "?"}, FRAUD))
    out = tmp_path / "out.csv"
    out.write_text("before")
    call = ("predict", "in.csv", "--out", out)
    assert "line 3, column V2" in invoke(*call, cwd=tmp_path, status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]
    assert out.read_text() == "before"
    assert "1 bad row" in invoke(*call, "--skip-bad-rows", cwd=tmp_path).stderr
    assert [line[0] for line in out.read_text().splitlines()[1:]] == ["1", "3"]
    assert (tmp_path / "in.bad-rows.csv").read_text().splitlines()[1].startswith("3,")


def test_the_input_is_never_overwritten(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text(as_csv(GENUINE))
    assert "file to be scored" in invoke("predict", path, "--out", path, status=2).stderr
