import base64
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from fraudstream.errors import FraudstreamError
from fraudstream.model.scoring import OnnxModel
from fraudstream_trainer import models
from fraudstream_trainer.data.samples import duplicates
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.evaluation import metrics
from fraudstream_trainer.evaluation.comparison import Comparison, train_and_measure
from fraudstream_trainer.evaluation.report import curves
from fraudstream_trainer.evaluation.report.comparison_page import comparison_page
from fraudstream_trainer.evaluation.thresholds import best_f2
from fraudstream_trainer.models import FittedModel, LayerInfo
from tests.trainer import made_up

AWKWARD = r"<script>alert(1)</script> $\frac{$ 金額"


def weighing(*weights, **more):
    graph = made_up.linear_graph(weights)
    return FittedModel(
        graph, lambda rows: rows.astype(np.float64) @ np.array(weights, float), **more
    )


def fit(name, context):
    if name == "broken":
        raise RuntimeError(f"no room\nfor {AWKWARD}")
    if name == "net":
        layers = (LayerInfo("a", AWKWARD, ()), LayerInfo("b", "Dense 1", ("a",)))
        epochs = dict.fromkeys(("loss", "val_loss", "accuracy", "val_accuracy"), (0.5, 0.4))
        return weighing(1, 1, layers=layers, epochs=epochs)
    if name == "refitted":
        return weighing(1, 0, refit=lambda: weighing(0, 1))
    return {"first": weighing(1, 0), "second": weighing(0, 1)}[name]


@pytest.fixture
def compare(monkeypatch, tmp_path):
    monkeypatch.setattr(models, "fit", fit)
    monkeypatch.setattr(metrics, "RESAMPLES", 50)

    def run(split, *names):
        results = (
            train_and_measure(split, name, 0, best_f2, tmp_path, lambda *_: None) for name in names
        )
        return Comparison.of(split, results)

    return run


@pytest.fixture
def split():
    """The first input gives fraud away on validation, and the second on the test block."""
    split = split_dataset(made_up.dataset(2000, width=2), 0.2, 0)
    split.validation.inputs[split.validation.labels, 0] += 2
    split.test.inputs[split.test.labels, 1] += 4
    return split


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.images, self.text = set(), set(), {}, ""
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        attrs = dict(attrs)
        self.links |= {attrs[name] for name in ("src", "href") if name in attrs}
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attrs["src"].partition(",")[2]))
            self.images[attrs["alt"]] = "".join(svg.itertext())

    def handle_data(self, data):
        self.text += data


def test_validation_alone_picks_the_winner(compare, split):
    winner, loser = compare(split, "second", "first").entries
    assert (winner.name, loser.name) == ("first", "second")
    on_test = [entry.evaluations["test"].figures["average_precision"] for entry in (winner, loser)]
    assert on_test[0] < on_test[1]


def test_a_refitted_model_is_ranked_as_it_was_before_it_saw_the_validation_rows(compare, split):
    entry = compare(split, "refitted").winner
    validation, test = split.validation, split.test
    assert entry.validation_ap == pytest.approx(
        average_precision_score(validation.labels, validation.inputs[:, 0])
    )
    assert entry.evaluations["test"].sweep.average_precision() == pytest.approx(
        average_precision_score(test.labels, test.inputs[:, 1])
    )


def test_only_models_that_overlap_the_winners_interval_are_close_behind(compare, split):
    comparison = compare(split, "first", "refitted", "second")
    assert [entry.name for entry in comparison.close_behind] == ["refitted"]

    winner, _, last = (entry.evaluations["validation"] for entry in comparison.entries)
    low, _ = winner.intervals["average_precision"]
    assert comparison.entries[-1].validation_ap < low
    last.intervals["average_precision"] = (0, low)
    assert [entry.name for entry in comparison.close_behind] == ["refitted", "second"]


def test_a_failure_loses_no_other_model(compare, split, tmp_path):
    comparison = compare(split, "first", "broken", "second")
    (failure,) = comparison.failures
    assert (failure.name, failure.cause) == ("broken", f"RuntimeError: no room for {AWKWARD}")
    assert sorted(OnnxModel.load(path).card.name for path in tmp_path.iterdir()) == [
        "first",
        "second",
    ]


def test_a_comparison_of_failures_alone_is_refused_with_a_cause(compare, split):
    with pytest.raises(FraudstreamError, match="no model could be trained; broken: RuntimeError"):
        compare(split, "broken")


def test_the_report_holds_every_view_needs_no_network_and_keeps_names_as_text(compare):
    dataset = made_up.dataset(2000, width=2)
    dataset = replace(dataset, name="<i>$a$.csv", columns=(AWKWARD, "plain"))
    comparison = compare(split_dataset(dataset, 0.2, 0), "broken", "net", "first")
    page = Page(comparison_page(comparison, skipped_rows=7))

    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    figures = comparison.winner.evaluations["test"].figures
    for words in (
        "compared on <i>$a$.csv",
        "net did best of the 2 models",
        f"caught {figures['frauds_caught']} of the {figures['frauds']} frauds",
        f"broken: RuntimeError: no room for {AWKWARD}",
        "7rows left out",
    ):
        assert words in page.text
    curve_titles = ("Precision-recall curve", "Calibration curve", "Threshold sweep", "Cost curve")
    assert set(page.images) >= {
        *(f"{title} of {name}" for title in curve_titles for name in ("net", "first")),
        *(f"Distribution of {name} by class" for name in dataset.columns),
        *(f"The {measure} of net by epoch" for measure in ("loss", "accuracy")),
        *("Frauds counted over time", "Each class by hour of day", "Each class by amount"),
    }
    assert AWKWARD in page.images[f"{AWKWARD}; Dense 1"]
    assert not any("mathdefault" in text for text in page.images.values())


def test_a_table_without_time_amount_or_test_block_gets_a_report_that_says_so(compare):
    dataset = made_up.changed(made_up.dataset(1000, width=2, timed=False), amounts=None)
    dataset.inputs[:, 1] = 3
    text = Page(comparison_page(compare(split_dataset(dataset, 0, 0), "first"), 0)).text
    for words in ("no time column", "no amount column", "No test block was held out"):
        assert words in text
    assert "Amount caught" not in text


def test_cost_is_the_reviews_plus_the_amount_missed(compare, split):
    evaluation, test = compare(split, "first").winner.evaluations["test"], split.test
    threshold = np.sort(evaluation.scores)[-30]
    missed = test.amounts[test.labels & (evaluation.scores < threshold)].sum()
    assert curves.Costs(review=3).per_10000(evaluation, np.array([0, threshold])) == pytest.approx(
        [3 * 10_000, (3 * 30 + missed) * 10_000 / len(test)]
    )


def test_a_band_of_scores_that_promises_few_frauds_joins_the_next():
    scores = np.repeat([0.005, 0.05, 0.2, 0.9], [1000, 10, 30, 10])
    labels = np.isin(np.arange(1050), [0, 1, 1010, 1011, 1012, 1013, *range(1040, 1050)])
    promised, found = curves.reliability(labels, scores)
    assert promised == pytest.approx([0.005, 6.5 / 40, 0.9])
    assert found == pytest.approx([0.002, 0.1, 1])


def test_a_duplicate_repeats_the_time_too():
    dataset = made_up.dataset(5).take(np.array([0, 1, 0, 1, 0]))
    dataset.times[3] += 1
    assert duplicates(dataset).tolist() == [False, False, True, False, True]


def test_the_page_shell_and_figures_load_nothing_of_the_trainer():
    code = (
        "import sys, fraudstream.reports.figure, fraudstream.reports.page;"
        "print(*sorted(m.rpartition('.')[2] for m in sys.modules if '_trainer.' in m))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded.split() == []
