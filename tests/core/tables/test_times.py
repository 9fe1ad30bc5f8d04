"""Dates, labels and ids as users' files spell them."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source, open_table
from tests.own_table import write_rows

MOMENTS = [datetime(2024, 2, day, 15, 4, tzinfo=UTC) for day in (1, 13)]
SECONDS = [moment.timestamp() for moment in MOMENTS]
TIMED = Roles(time="x")


def read(tmp_path, cells, roles=TIMED, **options):
    path = write_rows(tmp_path / "table.csv", [{"x": cell, "y": 1} for cell in cells])
    with open_table(Source(path, roles, **options)) as table:
        return table.read_all(), table.clock


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d %H:%M UTC",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%B %d, %Y %H:%M",
        "%Y%m%d%H%M",
        "%Y%m%d%H%M%S",
    ],
)
def test_a_date_is_read_alike_in_a_file_and_by_its_clock(tmp_path, spelling):
    cells = [moment.strftime(spelling) for moment in MOMENTS]
    rows, clock = read(tmp_path, cells)
    assert rows.times.tolist() == Validator(clock).convert(cells, "time")[0].tolist() == SECONDS


@pytest.mark.parametrize("ticks", [1, 10**3, 10**6, 10**9])
def test_the_unit_of_an_epoch_time_is_told_by_its_size(tmp_path, ticks):
    cells = [int(seconds) * ticks for seconds in SECONDS]
    rows, clock = read(tmp_path, cells)
    assert rows.times.tolist() == Validator(clock).convert(cells, "time")[0].tolist() == SECONDS


def test_a_compact_date_that_is_sent_as_a_number_is_no_epoch_time(tmp_path):
    rows, clock = read(tmp_path, ["2024020115"])
    assert (
        rows.times.tolist()
        == Validator(clock).convert([2024020115.0], "time")[0].tolist()
        == [SECONDS[0] - 240]
    )


def test_a_date_far_down_the_file_settles_the_order(tmp_path):
    rows, _ = read(tmp_path, ["01/02/2024 15:04"] * 300 + ["13/02/2024 15:04"])
    assert rows.times[0] == SECONDS[0]


def test_an_ambiguous_date_is_a_question_that_dates_answers(tmp_path):
    with pytest.raises(FraudstreamError, match=r"line 2, .* --dates day-first or month-first"):
        read(tmp_path, ["01/02/2024 15:04"])
    rows, _ = read(tmp_path, ["01/02/2024 15:04"], date_order="day-first")
    assert rows.times.tolist() == SECONDS[:1]


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(tmp_path):
    with pytest.raises(FraudstreamError, match="column x could be seconds or a spreadsheet's day"):
        read(tmp_path, [45322, 45322.396])
    assert read(tmp_path, [45322, 45323])[0].times.tolist() == [45322, 45323]


def test_dates_in_two_orders_are_refused(tmp_path):
    with pytest.raises(FraudstreamError, match=r"line 3, .* is not day-first"):
        read(tmp_path, ["13/02/2024", "02/14/2024"])


def test_parquet_may_hold_a_duration_as_its_time_and_other_dates_with_gaps(tmp_path):
    columns = {"x": [timedelta(seconds=1.5), timedelta(hours=1)], "closed": [None, MOMENTS[0]]}
    pq.write_table(pa.table(columns), tmp_path / "table.parquet")
    with open_table(Source(tmp_path / "table.parquet", TIMED)) as table:
        assert table.read_all().times.tolist() == [1.5, 3600]


def test_labels_in_plain_words_are_read(tmp_path):
    rows, _ = read(tmp_path, ["Fraud", "legit", "Y", "no"], Roles(label="x"))
    assert rows.labels.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("cell", ["2", "-1", "declined"])
def test_any_other_label_is_not_guessed(tmp_path, cell):
    with pytest.raises(FraudstreamError, match=r"line 3, column x: .* a label"):
        read(tmp_path, ["1", cell], Roles(label="x"))


@pytest.mark.parametrize("roles", [Roles(id="x"), Roles(entities=("x",))])
def test_an_id_that_a_spreadsheet_rounded_is_refused(tmp_path, roles):
    with pytest.raises(FraudstreamError, match=r"line 3, column x: .* has lost digits"):
        read(tmp_path, ["1e+05", "4.53915E+15"], roles)
