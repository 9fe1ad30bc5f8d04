"""Which columns of a user's table a model reads, and as what."""

import numpy as np
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.options import DataOptions
from fraudstream_trainer.data.splits import split_dataset
from tests.own_table import CARDS, own_rows, write_rows

ROWS = own_rows(600)
ROLES = Roles("fraud", "when", "amount", "reference")


@pytest.fixture
def learn(tmp_path):
    """The training block of the table with one more column, whose cells `cell` gives."""

    def run(name="x", cell=lambda number, row: "", keep=(), roles=ROLES):
        rows = [row | {name: cell(number, row)} for number, row in enumerate(ROWS)]
        source = Source(write_rows(tmp_path / "own.csv", rows), roles)
        return split_dataset(read_dataset(source, options=DataOptions(keep)), 0.2, 0).training

    return run


def test_each_column_gets_its_kind(learn):
    columns = learn().features.columns
    assert {column.name: (column.kind, column.optional) for column in columns} == {
        "channel": ("category", False),
        "device": ("category", True),
        "abroad": ("boolean", True),
        "distance": ("number", True),
        "amount": ("number", False),
        "when": ("time", False),
    }
    assert set(columns[1].categories) == {"phone", "tablet", "<b>TV</b>"}


@pytest.mark.parametrize(
    ("name", "cell", "why"),
    [
        ("x", lambda number, row: CARDS[number % 10], "card numbers"),
        ("x", lambda number, row: f"4539 1488 0343 646{number % 3}", "card numbers"),
        ("x", lambda number, row: f"M{number}", "too many different values"),
        ("x", lambda number, row: f"196{number % 7}-03-01", "dates"),
        ("x", lambda number, row: number // 40, "restates the time"),
        ("x", lambda number, row: "a" if number < 500 else "b", "constant"),
        ("street", lambda number, row: f"{number % 5} Perry Cove", "personal details"),
        ("gender", lambda number, row: "MF"[number % 2], "personal details"),
        ("Sex", lambda number, row: number % 2, "personal details"),
        ("dob", lambda number, row: f"196{number % 7}-03-01", "personal details"),
        ("TERMINAL_ID", lambda number, row: number % 5, "an id"),
        ("channel=web", lambda number, row: number % 5, "named as another"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_with_the_reason(learn, name, cell, why):
    training = learn(name, cell)
    assert why in training.unused[name]
    assert name not in training.features.names


def test_keep_overrules_a_name_but_not_card_numbers(learn):
    training = learn("zip", lambda number, row: number % 5, keep=("ZIP", "pan"))
    assert "zip" in training.columns
    assert "card numbers" in training.unused["pan"]


def test_spellings_of_one_category_are_one_input_under_the_commonest(learn):
    spellings = ["CAFÉ", "Café", "Café", "Cafe\u0301", "bar"]
    training = learn("x", lambda number, row: spellings[number % 5])
    assert [name for name in training.columns if name[0] == "x"] == ["x=Café", "x=bar"]
    assert training.inputs[:, training.columns.index("x=Café")].mean() == pytest.approx(0.8)


def test_a_category_that_only_later_rows_have_is_not_learnt(learn):
    training = learn("x", lambda number, row: "ab"[number % 2] if number < 400 else "late")
    assert {name for name in training.columns if name[0] == "x"} == {"x=a", "x=b"}


@pytest.mark.parametrize(
    "cell",
    [
        lambda number, row: int(row["fraud"]) * (1 + number % 3),
        lambda number, row: row["amount"] if row["fraud"] == "1" else "",
        lambda number, row: f"case {number}" if row["fraud"] == "1" else "settled",
    ],
)
def test_a_column_that_gives_the_label_away_stops_training_unless_it_is_kept(learn, cell):
    with pytest.raises(FraudstreamError, match=r"x gives the label away.* --drop x.* --keep x"):
        learn("x", cell)
    assert "x" in learn("x", cell, keep=("x",)).features.names


def test_card_numbers_cannot_be_the_id_since_alerts_show_it(learn):
    with pytest.raises(FraudstreamError, match="--entity pan --id none"):
        learn(roles=Roles("fraud", "when", "amount", "pan"))


def test_hundreds_of_sparse_columns_share_the_mark_of_their_gaps(tmp_path):
    random = np.random.default_rng(0)
    names = [f"V{number}" for number in range(1, 401)]
    rows = [
        row | dict(zip(names, random.poisson(1, 400) if at % 5 == 4 else [""] * 400, strict=True))
        for at, row in enumerate(ROWS)
    ]
    dataset = read_dataset(Source(write_rows(tmp_path / "wide.csv", rows), ROLES))
    assert {name for name in dataset.columns if name[0] == "V"} == {*names, "V1 (missing)"}
    assert np.isfinite(dataset.inputs).all()


def test_the_handbooks_scenario_is_refused_by_name(real_data):
    source = Source(real_data / "handbook.parquet", Roles("TX_FRAUD", "TX_DATETIME", "TX_AMOUNT"))
    with pytest.raises(FraudstreamError, match=": TX_FRAUD_SCENARIO gives the label away"):
        split_dataset(read_dataset(source), 0.2, 0)
