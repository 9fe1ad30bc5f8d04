import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fraudstream
from fraudstream.errors import UsageError
from fraudstream.pipeline import tables
from fraudstream.pipeline.rules.file import Rule
from fraudstream.pipeline.rules.results import choose_actions, raises_alert
from fraudstream_trainer.evaluation.decision_tables import DecisionTables
from fraudstream_trainer.evaluation.metrics import measure
from fraudstream_trainer.evaluation.paired import PairedBootstrap, differences
from fraudstream_trainer.evaluation.scored_rows import ScoredRows
from tests.rule_feed import feed, rule, trained, write_rules

DAY = 86_400
ROLES = {"label": "fraud", "time": "paid_at", "amount": "amount", "id": "payment"}


@cache
def year():
    """Synthetic. From November on, every payment at one merchant is a small fraud."""
    frame = feed(4000, 5, pd.Timestamp("2024-01-01"), 360 * DAY)
    frame["card"] = [f"C{number}" for number in np.random.default_rng(0).integers(60, size=4000)]
    frame.loc[(frame.fraud == 1) & (frame.index % 2 == 0), "category"] = "gifts"
    attack = (frame.merchant == "M-0666") & (frame.paid_at >= "2024-11-01")
    frame.loc[attack, ["fraud", "amount"]] = 1, 1.5
    return frame


@cache
def model_until(date):
    frame = year()[year().paid_at < date].drop(columns=["merchant", "device", "lat", "lon"])
    return fraudstream.train(frame, **ROLES, entities=["card"], model="logistic")


def scored(labels, alerts, cards=None, scores=None, matches=None, model_alerts=None):
    count, nothing = len(labels), np.zeros(len(labels), bool)
    packed = None if matches is None else np.packbits(matches, axis=0).T
    return ScoredRows(
        np.arange(count) + 1,
        np.asarray(labels, np.int8),
        np.arange(count) * 60.0,
        np.arange(count) + 1.0,
        cards,
        *[nothing] * 3,
        alerts * 1.0 if scores is None else scores,
        alerts if model_alerts is None else model_alerts,
        alerts,
        packed,
        None if packed is None else np.zeros_like(packed),
    )


def test_an_old_model_and_its_successor_are_judged_on_the_same_rows():
    old, new = model_until("2024-06-01"), model_until("2024-11-01")
    alone = [model.evaluate(year()) for model in (old, new)]
    assert alone[0].figures["transactions"] > alone[1].figures["transactions"]
    first, second = fraudstream.backtest(year(), [old, new]).evaluations
    assert second.figures == alone[1].figures
    start = year().paid_at.iloc[-second.figures["transactions"]]
    assert first.figures == old.evaluate(year(), start=start).figures


def test_set_ups_that_share_one_reading_get_the_figures_that_they_get_alone(tmp_path, monkeypatch):
    model, files = model_until("2024-06-01"), [None]
    for when in ("window_count(device, '9d') > 5", "window_sum(amount, card, '3d') > 90"):
        (folder := tmp_path / str(len(files))).mkdir()
        files.append(write_rules(folder, rule("busy", when)))
    alone = [model.evaluate(year(), rules=file).to_dict() for file in files]
    assert len({each["alerts"] for each in alone}) == 3
    opened, open_table = [], tables._open
    monkeypatch.setattr(tables, "_open", lambda *given: opened.append(1) or open_table(*given))
    together = fraudstream.backtest(year(), model, rules=files).evaluations
    assert [each.to_dict() for each in together] == alone
    assert len(opened) == 1


def test_a_period_has_warm_history_and_includes_its_last_day():
    model, frame = model_until("2024-06-01"), year()
    within = (frame.paid_at >= "2024-11-01") & (frame.paid_at < "2024-12-01")
    found = model.evaluate(frame, start="2024-11-01", end="2024-11-30")
    assert found.rows == found.figures["transactions"] == within.sum()
    assert found.figures["alerts"] == model.predict(frame).alert[within].sum()
    earlier = frame[frame.paid_at < "2024-11-01"]
    assert model.evaluate(frame[within], history=earlier).figures == found.figures


def test_models_that_read_the_table_differently_lose_the_rows_that_either_cannot_judge():
    frame = year()[year().paid_at >= "2024-07-01"]
    with_history = model_until("2024-06-01").evaluate(frame)
    found = fraudstream.backtest(frame, [trained(), model_until("2024-06-01")])
    assert with_history.incomplete_rows_left_out > 0
    assert {each.figures["transactions"] for each in found.evaluations} == {
        with_history.figures["transactions"]
    }
    assert found.resampled == "cards"


def test_frauds_that_were_reported_before_the_other_labels_were_due_do_not_count():
    frame = year().astype({"fraud": "Int64"})
    recent = frame.paid_at >= "2024-12-01"
    frame.loc[recent & (frame.fraud == 0), "fraud"] = None
    found = trained().evaluate(frame)
    assert found.early_reports_left_out == frame.fraud[recent].sum()
    assert found.figures == trained().evaluate(frame[~recent]).figures
    columns = [*ROLES.values(), "category"]
    training = fraudstream.train(
        frame[columns], **ROLES, model="logistic", test_fraction=0
    ).card.training
    assert training.rows == (~recent).sum()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"start": "soon"}, "give a date"),
        ({"start": "2024-03-02", "end": "2024-03-01"}, "not before"),
        ({"rules": [None] * 3}, "cannot be paired"),
        ({"metric": "luck"}, "choose from f2"),
    ],
)
def test_a_wrong_call_is_refused(keywords, message):
    with pytest.raises(UsageError, match=message):
        fraudstream.backtest(year(), [trained(), trained()], **keywords)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from(["allow", "block", "review"]), st.booleans()), max_size=10),
    st.integers(0, 1000),
)
def test_rule_figures_are_what_changes_when_the_pipeline_decides_without_the_rule(kinds, seed):
    random = np.random.default_rng(seed)
    rules = [Rule(name="r", when="", action=action, dry_run=dry) for action, dry in kinds]
    matches, scores = random.random((len(rules), 80)) < 0.15, random.random(80)
    frauds, cards = random.random(80) < 0.4, random.integers(1, 9, 80)

    def alerts(changed=None, dry_run=False, threshold=0.8):
        chosen = [
            each.model_copy(update={"dry_run": dry_run}) if at == changed else each
            for at, each in enumerate(rules)
        ]
        return raises_alert(choose_actions(chosen, matches, scores >= threshold))

    rows = scored(frauds, alerts(), cards, scores, matches, scores >= 0.8)
    found = DecisionTables(rows, rules)
    for at, figures in enumerate(found.rules()):
        on, off = alerts(at), alerts(at, dry_run=True)
        if figures.action == "allow":
            assert figures.frauds_let_through >= (off & ~on & frauds).sum()
            if [action for action, _ in kinds].count("allow") == 1:
                assert figures.amount_let_through == rows.amounts[off & ~on & frauds].sum()
        else:
            assert figures.amount_only_it_caught == rows.amounts[on & ~off & frauds].sum()
            assert figures.genuine_cards_stopped == len(set(cards[on & matches[at] & ~frauds]))
    card = trained().card.model_copy(update={"threshold": 0.8})
    for line in found.thresholds(card):
        assert line.alerts == alerts(threshold=line.threshold).sum()


@pytest.mark.parametrize(("attacked_cards", "verdict"), [(2, "not clear"), (40, "better")])
def test_many_frauds_on_a_few_cards_are_little_evidence(attacked_cards, verdict):
    frauds, cards = np.arange(2000) < 80, np.arange(2000) + 1
    cards[:40] = np.arange(40) % attacked_cards + 1
    first = scored(frauds, frauds & (np.arange(2000) >= 40), cards)
    bootstrap = PairedBootstrap(first)
    found = differences(*map(bootstrap.resample, (first, scored(frauds, frauds, cards))))
    assert (found["recall"].difference, found["recall"].verdict) == (0.5, verdict)


def test_the_resamples_centre_on_the_figures_that_are_reported():
    random = np.random.default_rng(1)
    frauds = random.random(20_000) < 0.1
    scores = random.random(20_000) + 0.4 * frauds
    rows = scored(frauds, scores > 0.9, random.integers(1, 3000, 20_000), scores)
    figures = measure(frauds, scores, rows.alerts, rows.amounts)
    for name, values in PairedBootstrap(rows).resample(rows).items():
        assert values[0] == pytest.approx(figures[name])
        assert abs(values[1:].mean() - values[0]) < 0.2 * values[1:].std()


def test_the_exit_status_says_whether_the_second_set_up_is_better(cli, tmp_path):
    year().to_csv(data := tmp_path / "<b>year.csv", index=False)
    trained().save(model := tmp_path / "model.onnx")
    rules = write_rules(
        tmp_path,
        rule("bad-merchant", "merchant = 'M-0666' AND amount < 2"),
        rule("trusted", "card = '4111111111111111' OR card = 'C1'", "allow"),
    )
    common = ["evaluate", data, "--model", model, "--entity", "card", "--from", "2024-11-01"]
    page = tmp_path / "report.html"
    run = cli(*common, "--rules", "none", "--rules", rules, "--json", "--report", page)
    result, recent = json.loads(run.stdout), year()[year().paid_at >= "2024-11-01"]
    blocking, allowing = result["setups"][1]["rules"]
    assert result["better"] and result["setups"][1]["differences"]["f2"]["interval"][0] > 0
    assert blocking["matches"] == (recent.merchant == "M-0666").sum()
    assert allowing["frauds"] == recent.fraud[recent.card == "C1"].sum()
    html = page.read_text()
    assert "Set-up 2 is better than set-up 1" in html and "&lt;b&gt;year.csv" in html
    assert "4111111111111111" not in html + run.stdout
    run = cli(*common, "--rules", rules, "--rules", "none", status=3)
    assert "Set-up 2 is worse than set-up 1" in run.stdout and "bad-merchant (block)" in run.stdout
