import gzip
import io
import json
import re
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source, json_lines, lines, open_table, unpacking
from fraudstream.tables.bad_rows import BadRowFile
from fraudstream.tables.cells import Kind
from fraudstream.tables.formats import open_format

ROLES = Roles(label="fraud", time="paid", amount="amount", id="ref", entities=("card",))
NAMES = ["ref", "paid", "card", "amount", "city", "fraud"]
CARD = 4111111111111111113
ROWS = [
    ["007", datetime(2024, 4, 1, 12), CARD, 12.5, "Zürich", 0],
    ["008", datetime(2024, 4, 2), 7001, 310, "São Paulo", 1],
    ["009", datetime(2024, 4, 2, 2, 5), 7001, 0.1, None, 0],
]
ARFF_HEADER = """% Payments
@RELATION pay
@attribute ref string
@attribute\t'paid'\tdate "yyyy-MM-dd HH:mm:ss"
@attribute card numeric
@attribute amount REAL
@attribute city {Zürich,'São Paulo'}
@attribute fraud {'0','1'}

@data
"""


def csv(rows=(NAMES, *ROWS), delimiter=","):
    return "".join(delimiter.join("" if c is None else str(c) for c in r) + "\n" for r in rows)


def jsonl(rows=ROWS):
    records = ({n: c for n, c in zip(NAMES, row, strict=True) if c is not None} for row in rows)
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def arff(rows=ROWS):
    return ARFF_HEADER + csv([["?" if c is None else f"'{c}'" for c in row] for row in rows])


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([str(cell) if cell == CARD else cell for cell in row])
    book.save(file)
    return file.getvalue()


def read(path, content=None, **options):
    if content is not None:
        path = path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open_table(Source(path, ROLES, **options)) as table:
        return table.read_all()


def assert_are_the_rows(rows):
    assert rows.ids.tolist() == ["007", "008", "009"]
    assert rows.times.tolist() == [1711972800, 1712016000, 1712023500]
    assert rows.field("card").tolist() == [str(CARD), "7001", "7001"]
    assert rows.amounts.tolist() == [12.5, 310, 0.1]
    assert rows.field("city").tolist() == ["Zürich", "São Paulo", ""]
    assert rows.labels.tolist() == [0, 1, 0]


SAVED = {
    "UTF-16": csv().encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + csv()).encode("utf-16-be"),
    "Windows-1252": csv().encode("cp1252"),
    "currency signs": csv().replace("12.5", "$12.50").replace("310", "310 €").encode("cp1252"),
    "cards as floats": csv().replace("7001", "7001.0").encode(),
    "JSON Lines": jsonl().encode(),
    "JSON Lines, gzipped": gzip.compress(jsonl().encode()),
    "JSON Lines from PowerShell": jsonl().replace("\n", "\r\n\r\n").encode("utf-16"),
    "JSON Lines, mixed letter case": jsonl().replace('"card": 7', '"Card": 7').encode(),
    "workbook with notes": workbook(notes=[["Read me"], ["April"]], pay=[NAMES, *ROWS]),
    "workbook with a decimal comma": workbook(
        pay=[NAMES, *([("12,50" if c == 12.5 else c) for c in row] for row in ROWS)]
    ),
    "ARFF": arff().encode(),
    "workbook": workbook(pay=[NAMES, *ROWS]),
    "workbook with a title": workbook(
        pay=[[], [None, "April"], [], *([None, *r] for r in [NAMES, *ROWS])]
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_format_and_encoding_gives_the_same_rows(tmp_path, form):
    assert_are_the_rows(read(tmp_path, SAVED[form]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_encoding_does_not_depend_on_where_its_sample_ends(tmp_path, monkeypatch, encoding):
    content = csv().encode(encoding)
    for size in range(len(content) // 4, len(content)):
        monkeypatch.setattr(lines, "ENCODING_SAMPLE_BYTES", size)
        assert_are_the_rows(read(tmp_path, content))


def changed(column, cell):
    return [ROWS[0], [cell if n == column else c for n, c in zip(NAMES, ROWS[1], strict=True)]]


BAD = {
    "line 3: the whole row is inside quotes": csv([NAMES, ROWS[0], ['"008,""a, b"",1"']]),
    "line 3, column card: '****0000.0' is an id that has lost": csv(
        [NAMES, *changed("card", 4.01e15)]
    ),
    "line 2: is not valid JSON": jsonl(ROWS[:2])[:-9],
    "line 1: is not valid JSON": "# April\n" + jsonl(ROWS[:1]),
    "line 2: is not a JSON object": jsonl(ROWS[:1]) + "[1]",
    "line 2, column amount: 'true' is not a number": jsonl(changed("amount", True)),
    "line 12: has a value that its @attribute line does not list": arff(changed("city", "Leeds")),
    "line 12: does not have one value for each": arff([ROWS[0], ROWS[1][:-1]]),
    "row 4, column amount: '#REF!'": workbook(pay=[[], NAMES, *changed("amount", "#REF!")]),
    "row 3: column card is an id that has lost digits": workbook(
        pay=[NAMES, *changed("card", 4111111111111110)]
    ),
}


@pytest.mark.parametrize("named", BAD)
def test_a_bad_row_is_named_or_skipped_in_every_format(tmp_path, named):
    with pytest.raises(FraudstreamError, match=re.escape(named)):
        read(tmp_path, BAD[named])
    assert read(tmp_path, BAD[named], skip_bad_rows=True).ids.tolist() == ["007"]


def test_arff_goes_on_after_a_bad_row(tmp_path):
    assert_are_the_rows(
        read(tmp_path, arff([["x"], *ROWS[:2], ["y"], ROWS[2]]), skip_bad_rows=True)
    )


UNREADABLE = {
    "not one object on each line": json.dumps([{"a": 1}], indent=1),
    "line 5: the ARFF header cannot be read": arff().replace("card numeric", "card money"),
    "several sheets: choose among notes, pay": workbook(notes=[NAMES, NAMES], pay=[NAMES, *ROWS]),
    "cannot be read as an Excel workbook": b"\xd0\xcf\x11\xe0" + bytes(600),
    "is empty": workbook(),
}


@pytest.mark.parametrize("named", UNREADABLE)
def test_a_file_that_cannot_be_read_says_why(tmp_path, named):
    with pytest.raises(FraudstreamError, match=named):
        read(tmp_path, UNREADABLE[named])


def test_a_sheet_is_chosen_by_name(tmp_path):
    assert_are_the_rows(
        read(tmp_path, workbook(notes=[NAMES, NAMES], pay=[NAMES, *ROWS]), sheet="pay")
    )


def test_a_workbook_above_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(FraudstreamError, match="above the limit"):
        read(tmp_path, SAVED["workbook"])


def test_a_json_field_that_appears_too_late_is_pointed_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(json_lines, "HEADER_CHARACTERS", 1)
    assert "city" not in read(tmp_path, jsonl(ROWS[::-1])).fields
    assert "the field city is not read" in caplog.text


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_nested_column_is_handed_over_whole(tmp_path, suffix):
    records = [{"n": 1, "data": {"card": CARD, "items": [1.5, 2.5]}}, {"n": 2, "data": None}]
    path = tmp_path / f"events.{suffix}"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    with open_format(Source(path)) as file:
        assert file.kind_of(1) is None
        block = next(file.blocks({0: Kind.NUMBER, 1: Kind.NESTED}))
        assert pa.array(block.cells[1]).to_pylist() == [record["data"] for record in records]
        assert "2" in block.text(1)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "april"
    (folder / "part-11").mkdir(parents=True)
    (folder / "part-9.jsonl").write_text(jsonl(ROWS[:1]))
    (folder / "part-10.xlsx").write_bytes(workbook(pay=[NAMES, ROWS[1]]))
    reordered = csv([NAMES[::-1], ROWS[2][::-1]], ";").replace("0.1", "0,1")
    (folder / "part-11" / "data.csv").write_text(reordered)
    for name in ("_SUCCESS", ".DS_Store", "README.txt", "~$part-10.xlsx"):
        (folder / name).write_text("no data")
    return folder


def test_a_folder_is_one_table_in_the_order_of_its_names(folder):
    rows = read(folder)
    assert_are_the_rows(rows)
    assert rows.positions.tolist() == [1, 2, 3]


def test_a_file_with_other_columns_is_named(folder):
    (folder / "part-12.csv").write_text(csv().replace("city", "town"), encoding="utf-8")
    with pytest.raises(FraudstreamError, match=r"part-12\.csv and .* columns city, town"):
        read(folder)


def test_bad_rows_of_a_folder_are_named_and_saved_with_their_file(folder, tmp_path):
    for name in ("x.csv", "y.csv"):
        (folder / name).write_text(csv([NAMES, changed("amount", "abc")[1]]), encoding="utf-8")
    with pytest.raises(FraudstreamError, match=r"x\.csv, line 2, column amount"):
        read(folder)
    saved = BadRowFile(tmp_path / "bad.csv")
    assert_are_the_rows(read(folder, skip_bad_rows=True, on_skip=saved.add))
    saved.close()
    assert re.findall(r"\w\.csv", (tmp_path / "bad.csv").read_text("utf-8")) == ["x.csv", "y.csv"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.sampled_from(list(SAVED)), st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_of_any_format_gives_rows_or_a_named_error(tmp_path, form, share, cut, junk):
    content, at = SAVED[form], int(share * len(SAVED[form]))
    try:
        assert len(read(tmp_path, content[:at] + junk + content[at + cut :]))
    except FraudstreamError as error:
        assert "data" in str(error) or "column" in str(error)
