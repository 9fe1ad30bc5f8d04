import json
import pickle
from importlib.resources import files

import pandas as pd
import pytest

from fraudstream.errors import FraudstreamError
from fraudstream.pipeline.rules import lists
from fraudstream.pipeline.rules.file import load_rules
from tests.in_process import invoke
from tests.rule_feed import CARDS, START, feed, rule, trained, write_rules

NEVER = 1.0
"""A threshold that no score reaches."""


def payments(seconds, **columns):
    times = START + pd.to_timedelta(list(seconds), "s")
    return pd.DataFrame({"paid_at": times, "amount": 1.0, "category": "web", **columns})


def fired(frame, rules, **options):
    return trained().predict(frame, rules=rules, threshold=NEVER, **options).rules.tolist()


def test_allow_beats_block_which_beats_review_and_a_dry_run_decides_nothing(tmp_path):
    rules = write_rules(
        tmp_path,
        rule("look", "level >= 1", "review"),
        rule("stop", "level >= 2"),
        rule("friend", "level >= 3", "allow"),
        rule("trial", "level >= 0", "allow", dry_run=True),
    )
    frame = payments(range(4), level=range(4))
    found = trained().predict(frame, rules=rules, threshold=NEVER)
    assert found.action.tolist() == ["", "review", "block", "allow"]
    assert found.alert.tolist() == [0, 1, 1, 0]
    assert found.rules.tolist() == ["", "look", "look,stop", "look,stop,friend"]
    always = trained().predict(frame, rules=rules, threshold=0.0)
    assert always.action.tolist() == ["review", "review", "block", "allow"]


@pytest.mark.parametrize("history", [False, True])
def test_rules_that_never_match_change_no_score_alert_or_figure(tmp_path, history):
    rules = write_rules(tmp_path, rule("none", "window_count(device, '90d') < 0 OR score > 1"))
    model, frame = trained(history), feed(seconds=80 * 86_400)
    plain, with_rules = model.predict(frame), model.predict(frame, rules=rules)
    pd.testing.assert_frame_equal(with_rules[plain.columns], plain)
    assert model.evaluate(frame, rules=rules).figures == model.evaluate(frame).figures


def test_a_list_is_compared_as_ids_are(tmp_path):
    values = ["# A comment", "4111 1111 1111 1111", " 7001.0 ", "", "007", "#1 Pizza"]
    rules = write_rules(tmp_path, rule("listed", "in_list(who, 'bad')"), bad=values)
    who = ["4111-1111-1111-1111", "7001", "007", "#1 Pizza", "7", "", "# A comment"]
    assert fired(payments(range(7), who=who), rules) == ["listed"] * 4 + [""] * 3
    copy = pickle.loads(pickle.dumps(load_rules(rules)))
    assert (copy.version, len(copy.lists["bad"])) == (load_rules(rules).version, 4)


def test_a_list_past_the_limit_or_with_a_damaged_id_is_refused(tmp_path, monkeypatch):
    with pytest.raises(FraudstreamError, match=r"bad\.txt, line 1202: .* lost digits") as error:
        load_rules(write_rules(tmp_path, bad=[*range(1201), "4.11111E+15"]))
    assert "11111" not in str(error.value)
    monkeypatch.setattr(lists, "MAX_VALUES", 10)
    with pytest.raises(FraudstreamError, match="limit of 10 values"):
        load_rules(write_rules(tmp_path, bad=range(11)))


def test_a_bad_value_that_only_rules_read_is_missing_and_is_reported(tmp_path, caplog):
    rules = write_rules(tmp_path, rule("young", "age < 5"), rule("unknown", "age IS NULL"))
    frame = payments(range(4), age=["1", "soon", "", "9"])
    assert fired(frame, rules) == ["young", "unknown", "unknown", ""]
    assert "column age" in caplog.text
    assert "in 1 of its rows" in caplog.text


def test_keeping_a_column_changes_neither_the_column_nor_the_decision(tmp_path):
    path = tmp_path / "comma.csv"
    path.write_text(
        "paid_at;amount;category;Rate\n2024-06-01;1,5;web;0,50\n2024-06-02;2,5;web;3,5\n"
    )
    rules = write_rules(tmp_path, rule("low", "Rate < 1"))
    found = trained().predict(path, rules=rules, keep="Rate")
    assert (found.rules.tolist(), found.Rate.tolist()) == (["low", ""], ["0,50", "3,5"])


def test_a_field_may_be_absent_only_if_the_file_says_so(tmp_path):
    parts = rule("first", "amount > 5"), rule("shop", "merchnat = 'M-0666'")
    with pytest.raises(FraudstreamError, match=r"line 7: .*'shop'.*Did you mean 'merchant'"):
        fired(feed(), write_rules(tmp_path, *parts))
    rules = write_rules(tmp_path, 'optional_fields = ["merchnat"]\n', *parts)
    assert set(fired(feed(), rules)) == {"", "first"}


def test_a_rule_follows_a_role_to_the_column_that_has_it(tmp_path):
    rules = write_rules(tmp_path, rule("mine", f"card = {CARDS[0]} AND payment != 'p0'"))
    frame = feed(50).rename(columns={"card": "pan", "payment": "ref"})
    found = trained(True).predict(frame, rules=rules, entities="pan", id="ref")
    assert (found.rules == "mine").tolist() == (
        (frame.pan == CARDS[0]) & (frame.ref != "p0")
    ).tolist()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (rule("a", "amount >"), "line 3"),
        (rule("a", "amount > 1", "deny"), "line 4: .*'block'"),
        (rule("a", "amount > 1") + "dryrun = true", "line 5: .*'dry_run'"),
        (rule("a", "amount > 1") + rule("a", "amount > 2"), "line 6: Two rules"),
        (rule(f"stop {CARDS[0]}", "amount > 1"), "line 2: .*card number"),
        (rule("=cmd", "amount > 1"), "line 2: .*begins with"),
        (rule("a", "in_list(card, 'none')"), "line 3: .*no list named"),
        (rule("a", "fraud = 1"), "line 3: fraud is the label"),
        (rule("a", "window_max(score, card, '1h') > 0"), "line 3: Scores are not kept"),
        (
            rule("a", "window_sum(in_list(x, 'l'), card, '1h') > 0") + '[lists]\nl = "rules.toml"',
            "line 3: A list can",
        ),
        (rule("a", "data.x > 1"), "line 3: .*mapping file"),
        ('[lists]\n\nbad = "nowhere.txt"', "line 3: Cannot read"),
    ],
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, text, complaint):
    with pytest.raises(FraudstreamError, match=complaint) as error:
        fired(feed(5), write_rules(tmp_path, text))
    assert CARDS[0] not in str(error.value)


def test_a_rule_does_not_fire_on_a_partial_window(tmp_path, caplog):
    rules = write_rules(
        tmp_path,
        rule("alone", "window_count(who, '1m') = 1"),
        rule("new", "seconds_since(who) IS NULL"),
        rule("quick", "seconds_since(who) < 5"),
        rule("either", "window_count(who, '1d') > 0 OR who = 'b'"),
    )
    frame = payments([0, 2, 30, 200], who=["a", "a", "b", "a"])
    assert fired(frame, rules) == ["", "quick", "either", "alone"]
    assert "alone (3)" in caplog.text
    earlier = payments(range(-40 * 86_400, 0, 43_200), who="z")
    expected = ["alone,new,either", "quick,either", "alone,new,either", "alone,either"]
    assert fired(frame, rules, history=earlier) == expected


def test_the_commands_apply_the_example_rules(tmp_path):
    example = files("fraudstream_console") / "demo" / "rules.toml"
    frame = feed(600)
    frame.loc[300:306, ["card", "amount"]] = CARDS[0], 0.5
    frame.to_csv(data := tmp_path / "feed.csv", index=False)
    trained().save(model := tmp_path / "model.onnx")
    options = data, "--model", model, "--rules", example
    invoke("predict", *options, "--out", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv", keep_default_na=False)
    assert found.columns.tolist() == ["id", "score", "alert", "action", "rules"]
    assert set(",".join(found.rules).split(",")) - {""} == {
        "card-testing",
        "many-cards-on-device",
        "impossible-travel",
        "blocked-merchant",
    }
    figures = json.loads(invoke("evaluate", *options, "--json").stdout)
    assert figures["alerts"] == found.alert.sum()
    assert figures["rules_version"] == load_rules(example).version
