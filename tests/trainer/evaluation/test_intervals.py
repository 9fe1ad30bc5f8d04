import numpy as np
import pytest
from hypothesis import given, settings
from sklearn import metrics

from fraudstream.monitoring.quality import ConfusionCounts
from fraudstream_trainer.evaluation.metrics import Sweep, figures_by_class, intervals, measure
from tests.trainer.evaluation.test_quality_figures import scored_rows


@settings(max_examples=30)
@given(scored_rows())
def test_the_corners_of_a_sweep_give_the_areas_of_scikit_learn(rows):
    corners = Sweep.of(*rows).corners()
    assert len(corners.scores) <= 2 * rows[0].sum() + 1
    assert corners.average_precision() == pytest.approx(metrics.average_precision_score(*rows))
    assert corners.roc_auc() == pytest.approx(metrics.roc_auc_score(*rows))


@pytest.mark.parametrize("threshold", [0.2, 0.5, 0.9])
def test_figures_by_class_equal_those_of_scikit_learn(threshold):
    random = np.random.default_rng(0)
    labels = random.random(500) < 0.2
    scores = (random.random(500) + 0.4 * labels) / 1.4
    alerts = scores >= threshold
    counts = ConfusionCounts.from_figures(measure(labels, scores, alerts, None))
    assert figures_by_class(counts) == pytest.approx(
        {
            "mcc": metrics.matthews_corrcoef(labels, alerts),
            "accuracy": metrics.accuracy_score(labels, alerts),
            "alerts_per_10000": alerts.sum() * 20,
            "genuine_precision": metrics.precision_score(~labels, ~alerts),
            "genuine_recall": metrics.recall_score(~labels, ~alerts),
            "genuine_f1": metrics.f1_score(~labels, ~alerts),
        }
    )


def test_a_model_that_never_alerts_has_no_mcc():
    counts = ConfusionCounts(transactions=100, frauds_caught=0, frauds_missed=5, false_alerts=0)
    assert figures_by_class(counts)["mcc"] is None


def test_intervals_match_resampling_the_rows_and_follow_the_seed():
    random = np.random.default_rng(0)
    labels = np.arange(600) < 60
    scores = (random.normal(size=600) + 2 * labels).round(1)
    resamples = (
        scores[np.r_[random.integers(0, 60, 60), random.integers(60, 600, 540)]] for _ in range(600)
    )
    drawn = [
        (metrics.average_precision_score(labels, each), metrics.roc_auc_score(labels, each))
        for each in resamples
    ]
    precision, area = np.quantile(drawn, [0.025, 0.975], axis=0).T
    sweep = Sweep.of(labels, scores)
    found = intervals(sweep, seed=1)
    assert found["average_precision"] == pytest.approx(precision, abs=0.015)
    assert found["roc_auc"] == pytest.approx(area, abs=0.006)
    assert found == intervals(sweep, seed=1) != intervals(sweep, seed=2)
