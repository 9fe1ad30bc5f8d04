"""Drift sees an input leave the value that nearly all training rows have."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fraudstream.model.card import Distribution, Reference
from fraudstream.monitoring.drift import DriftSample
from fraudstream_trainer.export.reference import describe
from tests.trainer.made_up import dataset

ROWS = 2000
SCORES = np.linspace(0, 1, ROWS)


def mostly(usual, rare, share):
    return np.where(np.arange(ROWS) < share * ROWS, rare, usual).astype(np.float32)[:, None]


def moved(reference, inputs):
    card = SimpleNamespace(inputs=("x0",), reference=reference)
    return DriftSample.of(card, inputs, SCORES).drift().moved


@pytest.mark.parametrize(
    ("usual", "rare", "share", "new"),
    [(1, 0, 0.005, 0), (0, 1, 0.005, 1), (0, 1, 0.005, -1), (5, 0, 0.03, 3), (-2, -9, 0.03, -3)],
)
def test_a_new_model_sees_the_flip(usual, rare, share, new):
    inputs = mostly(usual, rare, share)
    reference = describe(replace(dataset(ROWS, width=1), inputs=inputs), SCORES)
    assert moved(reference, inputs) == []
    assert moved(reference, mostly(usual, new, 0.5)) == ["x0"]


def test_a_reference_as_the_first_release_wrote_it_sees_the_flip():
    reference = Reference(
        inputs={"x0": Distribution(median=1, edges=(1,), shares=(1, 0))},
        score=Distribution(median=0.5, edges=(0.5,), shares=(0.5, 0.5)),
    )
    assert moved(reference, mostly(1, 0, 0.009)) == []
    assert moved(reference, mostly(1, 0, 0.5)) == ["x0"]
