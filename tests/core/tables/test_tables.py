import gzip
import io
import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fraudstream.batch.roles import ULB_COLUMNS, ULB_INPUTS, Roles
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source, open_table
from fraudstream.tables.header import MAX_COLUMNS
from fraudstream.tables.lines import MAX_LINE_LENGTH
from tests.batches import matrix

VALUES = np.random.default_rng(0).normal(size=(6, 29))
LABELS = [0, 1, 0, 0, 1, 0]
HEADER = list(ULB_COLUMNS)
BODY = [[str(n), *map(repr, VALUES[n].tolist()), str(LABELS[n])] for n in range(6)]


def text(rows=(HEADER, *BODY), delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows).encode()


def labelled(genuine, fraud):
    return text([HEADER, *([*row[:-1], (genuine, fraud)[int(row[-1])]] for row in BODY)])


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("creditcard.csv", content)
        file.writestr("__MACOSX/._creditcard.csv", b"\0")
    return archive.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.table([range(6), *VALUES.T, LABELS], HEADER), file)
    return file.getvalue()


def read(folder, content, **options):
    path = folder / "data"
    path.write_bytes(content)
    with open_table(Source(path, **options)) as table:
        return table, table.read_all()


SAVED = {
    "plain": text(),
    "gzip": gzip.compress(text()),
    "zip": zipped(text()),
    "parquet": parquet(),
    "bom and crlf": b"\xef\xbb\xbf" + text(end="\r\n"),
    "no last newline": text().rstrip(),
    "decimal commas": text(delimiter=";").replace(b".", b","),
    "tabs": text(delimiter="\t"),
    "all quoted": text([[f'"{cell}"' for cell in row] for row in [HEADER, *BODY]]),
    "case and spaces": text([[f" {name.upper()} " for name in HEADER], *BODY]),
    "other order": text([row[::-1] for row in [HEADER, *BODY]]),
    "index": text([["", *HEADER], *([str(n), *row] for n, row in enumerate(BODY))]),
    "extra column": text([[*HEADER, "note"], *([*row, '"a,\nb"'] for row in BODY)]),
    "empty rows": text([HEADER, *BODY[:2], [""], [""] * 31, *BODY[2:], [""]]),
    "title": b"Card transactions, September\n\n" + text(),
    "no header": text(BODY),
    "labels in apostrophes": labelled("'0'", "'1'"),
    "labels as floats": labelled("0.0", "1.0"),
    "labels as words": labelled("false", "TRUE"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    _, rows = read(tmp_path, SAVED[form])
    assert matrix(rows, ULB_INPUTS).tolist() == VALUES.astype(np.float32).tolist()
    assert rows.labels.tolist() == LABELS
    assert rows.times.tolist() == list(range(6))
    assert rows.ids.tolist() == list("123456")
    assert "Class" not in rows.fields


def with_cell(column, cell):
    row = [cell if name == column else old for name, old in zip(HEADER, BODY[2], strict=True)]
    return text([HEADER, *BODY[:2], row, *BODY[3:]])


BAD_ROWS = {
    "column V3: empty": with_cell("V3", ""),
    "column V3: 'abc' is not a number": with_cell("V3", "abc"),
    "column V3: 'nan'": with_cell("V3", "nan"),
    "column Amount: '1e+39'": with_cell("Amount", "1e+39"),
    "column Class: '2' is not a label": with_cell("Class", "2"),
    "stops before column Class": text([HEADER, *BODY[:2], BODY[2][:-1], *BODY[3:]]),
    "has 32 fields": with_cell("V3", "1,2"),
    "is never closed": with_cell("V3", '"1'),
    "stops before column V3": text([HEADER, *BODY[:2], BODY[2][:3], *BODY[3:]]),
}


@pytest.mark.parametrize("named", BAD_ROWS)
def test_a_bad_row_is_named_or_skipped_and_the_rest_keep_their_ids(tmp_path, named):
    with pytest.raises(FraudstreamError, match=f"line 4.*{re.escape(named)}"):
        read(tmp_path, BAD_ROWS[named])
    skipped = []
    _, rows = read(tmp_path, BAD_ROWS[named], skip_bad_rows=True, on_skip=skipped.append)
    assert rows.ids.tolist() == list("12456")
    assert [row.line for row in skipped] == [4]


NO_TABLES = {
    "is empty": b"",
    "no rows": text([HEADER]),
    "Git LFS pointer": b"version https://git-lfs.example/spec/v1\noid sha256:00\n",
    "HTML page": b"\n<!DOCTYPE html><html></html>",
    "cut short or damaged": gzip.compress(text())[:-40],
    "Parquet file that is cut short": parquet()[:-40],
    "line 2: not utf-8 text": b"a,b\n1,caf\0\n",
    "longer than the limit": b"a,b\n" + b"1" * (2 * MAX_LINE_LENGTH),
    "above the limit": text([[f"c{n}" for n in range(MAX_COLUMNS + 1)], ["1"] * (MAX_COLUMNS + 1)]),
    "both named a": b"a,a\n1,2\n",
}


@pytest.mark.parametrize("named", NO_TABLES)
def test_what_is_no_table_is_called_what_it_is(tmp_path, named):
    with pytest.raises(FraudstreamError, match=named):
        read(tmp_path, NO_TABLES[named])


def test_ids_and_entities_stay_text_digit_for_digit(tmp_path):
    content = b"ref,card,sum\n007,4111111111111111111,1\n"
    table, rows = read(tmp_path, content, roles=Roles(id="ref", entities=("card",)))
    assert (rows.ids.tolist(), rows.field("card").tolist()) == (["007"], ["4" + "1" * 18])
    assert not table.label_known


def test_a_line_number_is_right_deep_in_a_file(tmp_path):
    with pytest.raises(FraudstreamError, match="line 6004, column V1"):
        read(tmp_path, text([HEADER, *BODY * 1000]) + with_cell("V1", "x").partition(b"\n")[2])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.sampled_from(list(SAVED)), st.integers(0, 4000), st.integers(0, 9), st.binary(max_size=4))
def test_a_damaged_file_gives_finite_rows_or_a_named_error(tmp_path, form, at, cut, junk):
    content = SAVED[form]
    try:
        _, rows = read(tmp_path, content[:at] + junk + content[at + cut :])
    except FraudstreamError as error:
        assert "data" in str(error)
    else:
        numbers = [name for name in rows.fields if rows.field(name).dtype == np.float64]
        assert np.isfinite(matrix(rows, numbers)).all()


@pytest.mark.parametrize(
    ("file", "label", "counts"),
    [
        ("creditcard.csv.gz", None, (284_807, 492, 0)),
        ("handbook.parquet", "TX_FRAUD", (1_504_628, 12_484, 0)),
        ("as-saved/ulb-saved-by-excel.csv", None, (4002, 492, 0)),
        ("as-saved/ulb-pandas-index.csv", None, (1722, 492, 0)),
        ("as-saved/cards-2023-no-time.csv", None, (2362, 304, 0)),
        ("as-saved/paysim-saved-by-excel.csv", "isFraud", (3128, 1142, 0)),
    ],
)
def test_real_files_give_their_known_counts(real_data, file, label, counts):
    with open_table(Source(real_data / file, Roles(label=label)), inputs=()) as table:
        rows = table.read_all()
    assert (len(rows), rows.labels.sum(), table.skipped) == counts


@pytest.mark.parametrize(
    ("file", "good", "bad"),
    [("ulb-download-cut-short.csv", 199, 1), ("ulb-rows-without-label.csv", 366, 8)],
)
def test_real_short_lines_are_never_read_as_rows(real_data, file, good, bad):
    with open_table(Source(real_data / "as-saved" / file, skip_bad_rows=True)) as table:
        assert (len(table.read_all()), table.skipped) == (good, bad)
