import csv
import io
import subprocess
import sys
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source, open_table
from fraudstream.tables.bad_rows import BadRowFile


def read(folder, text, inputs=None, keep=(), **options):
    path = folder / "edges.csv"
    path.write_text(text, encoding="utf-8")
    with open_table(Source(path, **options), inputs=inputs, keep=keep) as table:
        return table.read_all()


@pytest.mark.parametrize(
    ("usual", "cell", "value"),
    [
        ("0.5", "1,234.5", 1234.5),
        ("0.5", "1,234,567", 1234567),
        ("0.5", "4\u00a0462", 4462),
        ("0,5", "1.234,5", 1234.5),
        ("0,5", "1 234", 1234),
        ("0,5", "1,234", 1.234),
    ],
)
def test_thousands_separators_are_read_where_they_leave_no_doubt(tmp_path, usual, cell, value):
    assert read(tmp_path, f"Time;Amount\n1;{usual}\n2;{cell}\n").amounts.tolist() == [0.5, value]


@pytest.mark.parametrize(("usual", "cell"), [("0.5", "4,462"), ("0,5", "4.462")])
def test_a_number_that_reads_two_ways_is_not_guessed(tmp_path, usual, cell):
    with pytest.raises(FraudstreamError, match=r"line 3, column Amount.*thousands or a fraction"):
        read(tmp_path, f"Time;Amount\n1;{usual}\n2;{cell}\n")


def test_rows_are_skipped_and_numbered_when_no_column_is_wanted(tmp_path):
    rows = read(tmp_path, "a,b\n1,2\n,\n3\n4,5\n", inputs=(), skip_bad_rows=True)
    assert rows.positions.tolist() == [1, 3]


def test_a_row_met_on_two_passes_is_saved_once(tmp_path):
    saved = BadRowFile(tmp_path / "bad.csv")
    for _ in range(2):
        read(tmp_path, "Time,Amount\n1,2\n" + "3,x\n" * 300, skip_bad_rows=True, on_skip=saved.add)
    saved.close()
    rows = list(csv.DictReader((tmp_path / "bad.csv").read_text().splitlines()))
    assert [(int(row["line"]), row["row"]) for row in rows] == [(n, "3,x") for n in range(3, 303)]


NOTES = st.text('a,"\n é', max_size=8)
AMOUNTS = st.sampled_from(["1.5", "-2", "", "x", "inf"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.lists(st.tuples(NOTES, AMOUNTS, st.booleans()), max_size=30), st.integers(40, 200))
def test_rows_and_line_numbers_do_not_depend_on_where_a_read_ends(tmp_path, records, stretch):
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([["Time", "note", "Amount"], [1, "a", "1.5"]])
    good, bad_lines = [(1, "a", 1.5)], []
    for number, (note, amount, after_a_gap) in enumerate(records, start=2):
        file.write("\n" * after_a_gap)
        if amount in ("1.5", "-2"):
            good.append((number, note.strip(), float(amount)))
        else:
            bad_lines.append(file.getvalue().count("\n") + 1)
        writer.writerow([number, note, amount])
    skipped = []
    with patch("fraudstream.tables.lines.MAX_LINE_LENGTH", stretch):
        rows = read(
            tmp_path, file.getvalue(), (), ["note"], skip_bad_rows=True, on_skip=skipped.append
        )
    assert list(zip(rows.positions, rows.field("note").tolist(), rows.amounts, strict=True)) == good
    assert [row.line for row in skipped] == bad_lines


def test_iso_times_become_epoch_seconds_and_other_dates_are_not_guessed(tmp_path):
    text = "at,Amount\n1970-01-01 00:01:00,1\n1970-01-01T02:00:00+01:00,1\n"
    assert read(tmp_path, text, roles=Roles(time="at")).times.tolist() == [60, 3600]
    with pytest.raises(FraudstreamError, match="line 4, column at: '01/02/2024' is ambiguous"):
        read(tmp_path, text + "01/02/2024,1\n", roles=Roles(time="at"))


def test_reading_and_writing_do_not_import_pandas(tmp_path):
    script = """
import sys
from pathlib import Path
from fraudstream.tables import Source, open_table
from fraudstream_producer.synthetic import write_synthetic
for path in (Path("feed.csv"), Path("feed.parquet")):
    write_synthetic(path, 10)
    with open_table(Source(path)) as table:
        table.read_all()
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_column_of_doubtful_numbers_is_not_taken_for_text(tmp_path):
    (tmp_path / "data").write_text('Time,a\n92,0.5\n"1,234",0.5\n"2,345",0.5\n')
    with (
        pytest.raises(FraudstreamError, match=r"line 3, column Time: .* thousands or a fraction"),
        open_table(Source(tmp_path / "data")) as table,
    ):
        table.read_all()


@pytest.mark.parametrize(
    ("content", "warned"),
    [("a,Amount\n1,149", True), ("a,Amount\n1,149\n", False), ("a,Class\n1,1", False)],
)
def test_a_last_cell_that_may_be_cut_short_is_pointed_out(tmp_path, caplog, content, warned):
    (tmp_path / "data").write_text(content)
    with open_table(Source(tmp_path / "data")) as table:
        assert len(table.read_all()) == 1
    assert ("line 2 has no line end" in caplog.text) == warned
