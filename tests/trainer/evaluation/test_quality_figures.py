import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fraudstream_trainer.evaluation.metrics import Sweep, measure
from fraudstream_trainer.evaluation.thresholds import best_f2


@st.composite
def scored_rows(draw):
    """Both classes, with anything from one score for all to no ties."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    labels = np.r_[True, False, random.random(draw(st.integers(0, 400))) < 0.2]
    levels = draw(st.sampled_from([1, 3, 20, 10**6]))
    return labels, np.floor((random.random(len(labels)) + 0.4 * labels) / 1.4 * levels) / levels


@given(scored_rows())
def test_figures_equal_those_of_scikit_learn(rows):
    labels, scores = rows
    alerts = scores >= np.median(scores)
    false_rate, true_rate, _ = metrics.roc_curve(labels, scores, drop_intermediate=False)
    expected = {
        "average_precision": metrics.average_precision_score(labels, scores),
        "roc_auc": metrics.roc_auc_score(labels, scores),
        "recall_at_1pct_fpr": true_rate[false_rate <= 0.01].max(),
        "precision": metrics.precision_score(labels, alerts),
        "recall": metrics.recall_score(labels, alerts),
        "f1": metrics.f1_score(labels, alerts),
        "f2": metrics.fbeta_score(labels, alerts, beta=2),
    }
    figures = measure(labels, scores, alerts, None)
    assert {name: figures[name] for name in expected} == pytest.approx(expected)


@given(scored_rows())
def test_no_threshold_has_a_better_f2_than_the_chosen_one(rows):
    labels, scores = rows

    def f2(threshold):
        alerts = scores >= threshold
        return 5 * (alerts & labels).sum() / (4 * labels.sum() + alerts.sum())

    assert f2(best_f2(Sweep.of(labels, scores)).value) == pytest.approx(max(map(f2, scores)))


def test_amounts_are_summed_over_caught_and_missed_frauds_only():
    labels, alerts = np.array([[1, 1, 0, 0, 1], [1, 0, 1, 0, 1]], bool)
    figures = measure(labels, alerts * 1.0, alerts, np.array([1.0, 2, 4, 8, 16]))
    assert (figures["amount_caught"], figures["amount_missed"]) == (17, 2)
    assert [figures[name] for name in ("frauds_caught", "frauds_missed", "false_alerts")] == [
        2,
        1,
        1,
    ]


def test_figures_that_rows_without_frauds_do_not_define_are_none():
    nothing = np.zeros(5, bool)
    figures = measure(nothing, np.zeros(5), nothing, None)
    defined = {name for name, value in figures.items() if value}
    assert defined == {"transactions"}
    assert figures["precision"] is figures["recall"] is figures["roc_auc"] is None
