import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.pipeline.decisions import decide
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.evaluation.thresholds import AlertBudget, BestF, LeastCost, PrecisionFloor

seeds = st.integers(0, 9999)


def scored(seed):
    """200 rows with many tied scores, of which the highest is one fraud's alone."""
    random = np.random.default_rng(seed)
    scores = np.r_[1, random.integers(0, 40, 199) / 40]
    return random.random(200) < scores**2, scores


def alerts_under(policy, labels, scores):
    return scores >= policy(Sweep.of(labels, scores)).value


@given(seeds)
def test_no_threshold_has_a_better_f1(seed):
    labels, scores = scored(seed)

    def f1(alerts):
        return 2 * labels[alerts].sum() / (alerts.sum() + labels.sum())

    best = max(f1(scores >= score) for score in scores)
    assert f1(alerts_under(BestF(1), labels, scores)) == pytest.approx(best)


@given(seeds, st.floats(0.01, 1))
def test_a_precision_floor_catches_the_most_frauds_with_the_fewest_alerts(seed, floor):
    labels, scores = scored(seed)
    allowed = [scores >= score for score in scores if labels[scores >= score].mean() >= floor]
    best = max(allowed, key=lambda alerts: (labels[alerts].sum(), -alerts.sum()))
    assert np.array_equal(alerts_under(PrecisionFloor(floor), labels, scores), best)


@given(seeds, st.integers(50, 10_000))
def test_a_budget_is_used_as_far_as_ties_allow_and_never_exceeded(seed, budget):
    labels, scores = scored(seed)
    counts = [(scores >= score).sum() for score in scores]
    most = max(count for count in counts if count * 50 <= budget)
    assert alerts_under(AlertBudget(budget), labels, scores).sum() == most


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (PrecisionFloor(0.9), "the best is 0.666: lower --min-precision"),
        (AlertBudget(100), "2 of 4 validation rows.*raise --alert-budget to 5000"),
    ],
)
def test_a_target_out_of_reach_is_refused_with_the_nearest_one(policy, words):
    sweep = Sweep.of(np.array([True, False, True, False]), np.array([0.9, 0.9, 0.5, 0.1]))
    with pytest.raises(FraudstreamError, match=words):
        policy(sweep)


@pytest.mark.parametrize("policy", [PrecisionFloor, AlertBudget, LeastCost])
@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_a_senseless_value_is_a_wrong_call(policy, value):
    with pytest.raises(UsageError):
        policy(value)


@given(seeds, st.floats(0.01, 500))
def test_least_cost_alerts_when_the_expected_loss_exceeds_the_review(seed, cost):
    random = np.random.default_rng(seed)
    scores = np.r_[1, 1, 1, np.nan, random.random(200)]
    amounts = np.r_[0, -1000, 1000, 1000, random.integers(-100, 1000, 200)].astype(float)
    verdicts = decide(scores, amounts, 0.5, cost)
    assert np.array_equal(verdicts.alerts, scores * amounts > cost)
    assert ((verdicts.thresholds > 0) & (verdicts.thresholds <= 1)).all()
    assert verdicts.thresholds[verdicts.alerts] == pytest.approx(cost / amounts[verdicts.alerts])


def test_least_cost_refuses_rows_without_amounts():
    with pytest.raises(UsageError, match="--amount"):
        decide(np.ones(1), None, 0.5, 5.0)
