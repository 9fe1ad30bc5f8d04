import pickle
import subprocess
import sys
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudstream.expressions import Evaluator, ExpressionError, format_path
from tests.core.expressions.rows import Rows, evaluate, parse

COLUMNS = {"card": "id", "amount": "number", "paid_at": "time", "channel": "text"}
RULE = {"columns": COLUMNS, "stateful": True, "lists": ["bad_merchants"]}
ROW = {
    "card": "4111 1111 1111 1111 003",
    "amount": "12.5",
    "paid_at": "2024-01-07 13:30:00",
    "channel": "Web",
    "Date": "2024-01-07",
    "Time": "13:00:00",
    "ms": 1704632400000,
    "email": "ann@example.com",
    "data": {"items": [{"price": "250"}]},
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("data.items[0].price / 100", 2.5),
        ("card = 4111111111111111003", True),
        ("card IN (4111111111111111004, '7001')", False),
        ("left(card, 6) = 411111", True),
        ("right(card, 4) || right(card, 0)", "1003"),
        ("paid_at > '2024-01-01'", True),
        ("paid_at - 1800 = Date || ' ' || Time", True),
        ("paid_at - ms", 1800),
        ("paid_at > ms + 1700", True),
        ("seconds_between(Date || ' ' || Time, paid_at)", 1800),
        ("CAST(ms * 1 AS timestamp)", 1704632400),
        ("CAST(nullif(email, 'ann@example.com') AS number)", None),
        ("CAST(amount AS text) || '!'", "12.5!"),
        ("hour(paid_at) * 10 + weekday(paid_at)", 136),
        ("round(distance_km(51.5074, -0.1278, 48.8566, 2.3522))", 344),
        ("distance_km(0, 0, missing, 0)", None),
        ("(amount > 1) + (amount > 2) + (amount > 20)", 2),
        ("round(amount) + round(-.125, 2)", 12.87),
        ("floor(amount) + ceil(amount) + sqrt(4) + log10(100) + ln(exp(0)) + power(2, 3)", 37),
        ("coalesce(ln(0), sqrt(-1), exp(1000), power(1, missing), 1e308 * 10)", None),
        ("least(amount, missing, 20) + greatest(missing, 1)", 13.5),
        ("split_part(email, '@', 2) || split_part(email, '@', 3)", "example.com"),
        ("split_part(missing, '@', 1)", None),
        ("channel ILIKE 'w%' AND channel NOT LIKE 'w%' AND lower(channel) = 'web'", True),
        ("data.items IS NOT NULL -- A comment.", True),
    ],
)
def test_an_expression_gives_its_value(text, expected):
    assert evaluate(text, [ROW], columns=COLUMNS) == [pytest.approx(expected)]
    assert evaluate(text, [], columns=COLUMNS) == []
    assert parse(parse(text, **RULE).text, **RULE) == parse(text, **RULE)


@pytest.mark.parametrize(
    ("text", "kinds", "result"),
    [
        ("x", "any", "any"),
        ("Amount", "number", "number"),
        ("x / y", "number number", "number"),
        ("x = y", "id id", "boolean"),
        ("x < y", "number number", "boolean"),
        ("x = 'a' OR y", "text boolean", "boolean"),
        ("x = 4111111111111111003", "id", "boolean"),
        ("x = card", "id id", "boolean"),
        ("x >= '2024-01-01'", "time", "boolean"),
        ("coalesce(x, y)", "text text", "text"),
        ("coalesce(x, y) * 2", "number number", "number"),
        ("CAST(x AS id)", "id", "id"),
        ("in_list(x, 'bad_merchants')", "id", "boolean"),
        ("hour(previous(x, y))", "time id", "number"),
        ("window_distinct(x, (y, channel), '1h')", "id id text", "number"),
    ],
)
def test_the_context_decides_the_kind_of_a_column(text, kinds, result):
    expression = parse(text, **RULE)
    assert [kind for _, kind in expression.columns] == kinds.split()
    assert expression.kind == result


def test_a_bare_column_is_passed_through_untouched():
    assert Evaluator([parse("x")]).evaluate(Rows([{"x": 1}, {"x": "a"}])) == [[1, "a"]]


def test_a_column_may_be_named_like_any_keyword_that_is_not_reserved():
    from sqlglot.tokens import Tokenizer

    reserved = {"AND", "OR", "NOT", "CASE", "NULL", "TRUE", "FALSE"}
    for name in [word.title() for word in Tokenizer.KEYWORDS if word.isidentifier()] + ["if"]:
        assert parse(f"{name}.{name}").columns == (((name, name), "any"),)
        if name.upper() not in reserved:
            assert evaluate(f"CASE WHEN {name} > 1 THEN {name} - 1 END", [{name: 3}]) == [2]


NAMES = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=5)


@given(NAMES, st.lists(NAMES | st.integers(0, 99), max_size=3))
def test_any_path_can_be_written(first, rest):
    assert parse(format_path((first, *rest))).columns == (((first, *rest), "any"),)


def test_stateful_calls_are_values_that_do_not_depend_on_their_spelling():
    [call] = parse("WINDOW_SUM(Amount*2, (card,channel), '120s') > 5", **RULE).windows
    assert call.text == "window_sum(amount * 2, (card, channel), '2m')"
    assert (call.function, call.seconds, call.n) == ("window_sum", 120, None)
    assert [part.text for part in (call.value, *call.entity)] == ["amount * 2", "card", "channel"]
    assert {call} == {*parse(call.text, **RULE).windows, pickle.loads(pickle.dumps(call))}
    [call] = parse("previous(amount, card) + previous(amount, card, 1)", **RULE).windows
    assert (call.kind, call.seconds, call.n) == ("number", None, 1)


def test_rules_share_what_they_read_and_do_not_fire_on_null():
    texts = [
        "window_count(card, '2m') >= 5 AND amount < 2",
        "window_count(card, '120s') < 5 OR NOT in_list(shop, 'bad_merchants')",
        "in_list(shop, 'bad_merchants') AND amount != 1",
    ]
    rules = [parse(text, kind="boolean", **RULE) for text in texts]
    batch = Rows(
        [{"amount": 1, "shop": "ok"}, {"amount": 3, "shop": 7001.0}, {"amount": float("nan")}],
        windows={"window_count(card, '2m')": [5, 9, None]},
        lists={"bad_merchants": {"7001"}},
    )
    masks = [mask.tolist() for mask in Evaluator(rules).matches(batch)]
    assert masks == [[True, False, False], [True, False, False], [False, True, False]]
    assert len(batch.asked) == len(set(batch.asked)) == 4
    assert rules[2].lists == ("bad_merchants",)


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        ("", "", "A value is expected"),
        ("amount > 1 AND amuont < 5", "amuont", "Did you mean 'amount'?"),
        ("window_cuont(card, '1h') > 1", "window", "Did you mean 'window_count'?"),
        ("in_list(card, 'bad_merchant')", "'bad", "Did you mean 'bad_merchants'?"),
        ("CAST(card AS numbr) > 1", "numbr", "Did you mean 'number'?"),
        ("read_csv('a.csv')", "read", "no function named 'read_csv'"),
        ("(SELECT amount FROM t)", "amount", "An operator is expected"),
        ("amount > 1; amount", ";", "An operator is expected"),
        ("window_count(card) > 1", "window", "entity, window"),
        ("window_count(card, '91d') > 1", "'91d'", "from '1s' to '90d'"),
        ("window_count(card, 2m) > 1", "m)", "single quotes"),
        ("window_count('card', '2m') > 1", "'card'", "A column is needed"),
        ("previous(amount, card, 0) > 1", "0", "from 1 to 100"),
        ("window_max(seconds_since(card), card, '1h') > 1", "seconds", "cannot be used here"),
        ("amount > 1 AND paid_at > 'yesterday'", "'yes", "cannot be read as a time"),
        ("amount > 1e999", "1e999", "cannot be read as a number"),
        ("channel > 5", "channel", "Use CAST(... AS number)"),
        ("amount + 1", "amount", "a condition is needed"),
        ("1 < amount < 5", "1", "Join two comparisons"),
        ("amount = NULL", "amount", "Use IS NULL"),
        ("amount > 1 AND (amount < 5", "(", "not closed"),
        ("channel = 'web", " 'web", "not closed"),
        ("amount > $5", "$", "A value is expected"),
        ("channel = \u2018web\u2019", "\u2018", "A value is expected"),
        ("amount[-1] > 1", "[", "Write a path"),
    ],
)
def test_a_wrong_expression_is_refused_with_its_place(text, place, problem):
    with pytest.raises(ExpressionError) as refusal:
        parse(text, kind="boolean", other_columns=False, **RULE)
    assert problem in str(refusal.value)
    assert refusal.value.position == text.index(place)


@pytest.mark.parametrize("text", ["seconds_since(card)", "in_list(card, 'a')"])
def test_history_and_lists_are_refused_unless_the_caller_allows_them(text):
    with pytest.raises(ExpressionError, match="cannot be used here"):
        parse(text)


@pytest.mark.parametrize("card", ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111"])
@pytest.mark.parametrize(
    "form", ['card = "{}"', "card = '{}", "card = = {}", "in_list(card, '{}')", "hour('{}x')"]
)
def test_an_error_does_not_repeat_a_card_number(form, card):
    with pytest.raises(ExpressionError) as refusal:
        parse(form.format(card), other_columns=False, **RULE)
    assert "1111" not in "".join(traceback.format_exception(refusal.value, limit=0))
    assert "1111" not in repr(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "a" * 10_001,
        "(" * 17 + "a" + ")" * 17,
        "CASE WHEN a THEN " * 17 + "1" + " END" * 17,
        "NOT " * 2000 + "a",
        "- " * 4000 + "a",
        "a" + "+a" * 4000,
        "replace(" * 4 + "a" + ", 'a', 'aaaa')" * 4,
    ],
    ids=lambda text: text[:12],
)
def test_an_expression_past_a_limit_is_refused(text):
    with pytest.raises(ExpressionError, match=r"limit|deep|times as long"):
        parse(text)


@pytest.mark.parametrize(
    "form",
    [
        "abs({})",
        "CASE {} WHEN 1 THEN 1 WHEN 2 THEN 2 WHEN 3 THEN 3 END",
        "nullif({} BETWEEN 1 AND 1, FALSE) + 0",
        "coalesce({} IN (a, a + 1, a + 2), FALSE) + 0",
        "CASE WHEN {} = 1 THEN 1 END",
    ],
)
def test_the_deepest_nesting_does_not_multiply_the_work(form):
    text = "a"
    for _ in range(15):
        text = form.format(text)
    assert evaluate(text, [{"a": 1}]) == [1]


def test_a_long_chain_of_alternatives_is_not_deep():
    assert evaluate(" OR ".join(f"a = {i}" for i in range(800)), [{"a": 799}]) == [True]


def test_sqlglot_is_imported_only_to_parse_and_pandas_never():
    script = """
import sys
from fraudstream.expressions import Evaluator, parse
from fraudstream.batch.arrays import from_texts

class Batch:
    def __len__(self): return 1
    def column(self, path, kind): return from_texts(["a@b"])

assert "sqlglot" not in sys.modules
texts = ["'x' || nullif(s, 'b')", "s IN ('a', 'b') OR s LIKE 'a%'", "length(split_part(s, '@', 2))"]
results = Evaluator(parse(text, None) for text in texts).evaluate(Batch())
assert [result[0].as_py() for result in results] == ["xa@b", True, 1]
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
