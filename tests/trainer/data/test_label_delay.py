"""A time split learns only from labels that were known when the next block begins."""

from dataclasses import replace

import numpy as np
import pytest

from fraudstream.batch.roles import Roles
from fraudstream.errors import FraudstreamError
from fraudstream.features.spec import DAY
from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_trainer import models
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.split_file import load_split, save_split
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.models import logistic
from fraudstream_trainer.training import train_model
from tests.cards import payments

DELAY = 7 * DAY


@pytest.fixture
def read(tmp_path):
    def read(days):
        payments(3000, days).to_csv(tmp_path / "payments.csv", index=False)
        roles = Roles("fraud", "paid_at", "amount", "payment", entities=("card", "terminal"))
        return read_dataset(Source(tmp_path / "payments.csv", roles))

    return read


def test_each_block_begins_after_the_labels_before_it_are_known(read):
    dataset = read(days=100)
    split = split_dataset(dataset, 0.2, 0)
    assert split.training.times.max() + DELAY <= split.validation.times.min()
    assert split.validation.times.max() + DELAY <= split.test.times.min()
    assert len(split.test) == 600
    known = dataset.times + DELAY <= split.test.times.min()
    assert len(split.training) + len(split.gap) + len(split.validation) == known.sum()


def test_a_refit_gets_the_rows_of_the_first_gap_also_from_a_saved_split(
    read, tmp_path, monkeypatch
):
    split = split_dataset(read(days=100), 0.2, 0)
    save_split(split, tmp_path / "split.npz")
    contexts = []

    def fit(name, context):
        contexts.append(context)
        fitted = logistic.fit(context)
        return replace(fitted, refit=lambda: fitted)

    monkeypatch.setattr(models, "fit", fit)
    model = OnnxModel(train_model(load_split(tmp_path / "split.npz"), "logistic", 0).content, "m")
    assert np.array_equal(contexts[0].gap.times, split.gap.times)
    assert model.learnt_from(split.gap.inputs, split.gap.times).all()
    training = model.card.training
    assert training.rows == len(split.training) + len(split.gap) + len(split.validation)
    assert model.learnt_from(split.test_gap.inputs, split.test_gap.times).all()
    assert not model.learnt_from(split.test.inputs, split.test.times).any()
    assert "not yet known" in training.notes[0]


def test_one_week_still_trains_without_a_test_block_and_says_what_it_lacks(read):
    split = split_dataset(read(days=7), 0, 0)
    assert (len(split.training), len(split.validation)) == (2250, 750)
    assert "validation figures may be too good" in split.notes[0]


def test_a_file_too_short_for_the_gap_before_the_test_is_refused_with_the_reason(read):
    with pytest.raises(FraudstreamError, match=r"label delay of 7d.*--test-fraction 0"):
        split_dataset(read(days=7), 0.2, 0)
