import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.kafka.interface import MessageBatch
from fraudstream.messages.record import Record
from fraudstream.model.scoring import OnnxModel
from fraudstream.monitoring.drift import FEWEST_ROWS, HALF_LIFE_ROWS, DriftSample
from fraudstream_consumer.processing import MessageResult
from fraudstream_consumer.telemetry.statistics import ScorerIdentity, StatisticsCollector
from tests.in_process import invoke

CARD = OnnxModel.load().card


def like_the_reference(rows, seed=0):
    """Synthetic inputs and scores whose bins are filled as the card's are."""
    random = np.random.default_rng(seed)

    def draw(reference):
        shares = np.array(reference.shares)
        values = [*reference.edges, reference.edges[-1] + 1]
        return random.choice(values, rows, p=shares / shares.sum())

    inputs = np.column_stack([draw(CARD.reference.inputs[name]) for name in CARD.inputs])
    return inputs.astype(np.float32), draw(CARD.reference.score)


def test_only_the_input_that_moved_is_named():
    inputs, scores = like_the_reference(FEWEST_ROWS)
    assert DriftSample.of(CARD, inputs, scores).drift().moved == []
    inputs[:, CARD.inputs.index("Amount")] *= 100
    assert DriftSample.of(CARD, inputs, scores).drift().moved == ["Amount"]
    assert DriftSample.of(CARD, inputs[1:], scores[1:]).drift() is None


@given(st.integers(0, 600))
def test_samples_add_up(cut):
    inputs, scores = like_the_reference(600)
    first, second = (DriftSample.of(CARD, inputs[part], scores[part]) for part in np.s_[:cut, cut:])
    assert first.plus(second) == DriftSample.of(CARD, inputs, scores)


def test_a_live_figure_forgets_what_is_over():
    inputs, scores = like_the_reference(HALF_LIFE_ROWS)
    live, usual = DriftSample.of(CARD, inputs + 5, scores), DriftSample.of(CARD, inputs, scores)
    assert live.then(usual).drift().moved
    for _ in range(5):
        live = live.then(usual)
    assert live.drift().moved == []


def test_a_scorers_sample_weighs_late_rows_like_early_ones():
    inputs, scores = like_the_reference(60_000)
    inputs[30_000:, 0] += 50
    collector, record = StatisticsCollector(CARD), Record("t", 0, 0, 0, None, None)
    for part, its_scores in zip(np.split(inputs, 600), np.split(scores, 600), strict=True):
        batch = MessageBatch([b""] * len(part), lambda index: record, {}, 0)
        collector.add(batch, MessageResult(part, its_scores, [], {}), 0)
    report = collector.report(
        ScorerIdentity("t", "g", "s", False, "a"), 0, {}, None, {}, with_drift=True
    )
    counts = report.sighting.inputs["V1"].counts
    assert abs(counts[-1] / sum(counts) - 0.505) < 0.02
    assert report.transactions == sum(report.latencies) == 60_000


def test_other_cards_stand_out_from_later_ulb_rows(real_data):
    def drift(name, *flags):
        return json.loads(invoke("evaluate", real_data / name, "--json", *flags).stdout)["drift"]

    later = drift("creditcard.csv.gz")
    other = drift("as-saved/cards-2023-no-time.csv", "--label=none")
    assert other["overall"] > 4 * later["overall"]
    assert later["score"] < 0.1 < 1 < other["score"]
    assert other["moved"][0] == "Amount"
