import numpy as np
import pytest

from benchmarks.reproduce import protocols, table
from benchmarks.reproduce.published import PUBLICATIONS, Publication
from benchmarks.reproduce.runs import figures, under_protocol
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from tests.trainer import made_up


@pytest.fixture(scope="module")
def ulb(real_data):
    return read_dataset(Source(real_data / "creditcard.csv.gz"))


@pytest.mark.parametrize("source", PUBLICATIONS)
def test_no_row_that_is_measured_was_learnt(source):
    trial = PUBLICATIONS[source].protocol(made_up.dataset(), 0)
    learnt = {*trial.training.times, *trial.validation.times}
    for block in (trial.test, trial.final_test, trial.spare):
        assert block is None or learnt.isdisjoint(block.times)


def test_the_natural_rate_shows_what_a_balanced_test_hides():
    labels = np.arange(200) < 100
    scores = np.where(np.arange(200) < 110, 1.0, -1.0)
    assert figures(labels, scores, 0)["precision"] == pytest.approx(100 / 110)
    natural = figures(labels, scores, 0, fraud_rate=0.01)
    assert (natural["precision"], natural["recall"]) == pytest.approx((100 / 1090, 1))


@pytest.mark.parametrize(
    ("ours", "explanations", "verdict"),
    [(0.92, {}, "yes"), (0.94, {}, table.UNEXPLAINED), (0.8, {"F1": "no: why"}, "no: why")],
)
def test_a_missed_figure_is_explained_or_marked(ours, explanations, verdict):
    found = dict.fromkeys(["F1", *table.ALWAYS_SHOWN], ours)
    publication = Publication(protocols.all_rows, {"F1": 0.9}, explanations)
    assert next(table.rows("net", publication, [(found, found)], found)).endswith(f"| {verdict} |")


def test_a_new_table_replaces_the_old_one_and_nothing_else():
    page = table.with_table(f"above\n{table.START}\n{table.END}\nbelow\n", ["| old |"])
    assert table.with_table(page, ["| new |"]) == page.replace("| old |", "| new |")
    assert page.startswith("above\n") and page.endswith("\nbelow\n")


def test_the_split_of_ann_is_the_published_one(ulb):
    assert protocols.all_rows(ulb, 0).test.frauds == 101


def test_the_gaussian_meets_its_published_figure(ulb):
    runs = [under_protocol("gaussian", protocols.genuine_training, ulb, seed) for seed in range(5)]
    assert np.mean([own["F2"] for own, _ in runs]) == pytest.approx(0.815, abs=0.03)
