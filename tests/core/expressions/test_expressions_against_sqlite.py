import math
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudstream.expressions import Evaluator, ExpressionError
from tests.core.expressions.rows import Rows, parse

COLUMNS = {"a": "number", "b": "number", "s": "text", "t": "text", "p": "boolean"}
LEAVES = {
    "N": ["a", "b", "a", "0.0", "2.0", "-1.5"],
    "T": ["s", "t", "s", "''", "'ab'", "'a''b'"],
    "B": ["p", "p", "TRUE", "FALSE", "a > b", "s = t"],
}
FORMS = {
    "N": "N + N;N - N;N * N;N / N;(N);- N;abs(N);round(N);coalesce(N, NULL, N);nullif(N, N);"
    "(length(T) * 1.0);CASE WHEN B THEN N END;CASE T WHEN T THEN N WHEN 'a' THEN N ELSE N END",
    "T": "T || T;upper(T);trim(T);substr(T, 2);substr(T, 1, 2);replace(T, 'a', 'bb');"
    "coalesce(T, T);nullif(T, T);CASE WHEN B THEN T WHEN B THEN T ELSE T END",
    "B": "B AND B;B OR B;NOT B;(B);N = N;N != N;N < N;N <= N;N > N;N >= N;T = T;T <> T;T < T;"
    "T >= T;(B) = (B);N IS NULL;T IS NOT NULL;(B) IS NULL;(B) IS TRUE;(B) IS NOT FALSE;"
    "N BETWEEN N AND N;N NOT BETWEEN N AND N;N IN (N, 2);N NOT IN (0,1,2,3,4,5,6,7,8,9);"
    "T IN (T, 'a');T NOT IN ('a', 'ab');T LIKE 'a%';T NOT LIKE '_b%';coalesce(B, B);"
    "CASE WHEN B THEN B ELSE B END",
}


@st.composite
def texts(draw, kind=None, depth=3):
    kind = kind or draw(st.sampled_from("BBNT"))
    if not depth or draw(st.integers(0, 5)) == 5:
        return draw(st.sampled_from(LEAVES[kind]))
    form = draw(st.sampled_from(FORMS[kind].split(";")))
    parts = re.split(r"\b([NTB])\b", form)
    return "".join(draw(texts(part, depth - 1)) if part in FORMS else part for part in parts)


NUMBERS = st.sampled_from([None, math.nan, 0.0, 1.0, 2.0, -1.5, 2.5])
TEXTS = st.sampled_from([None, "", "a", "ab", " b ", "a'b"])
ROWS = st.lists(st.tuples(NUMBERS, NUMBERS, TEXTS, TEXTS, st.none() | st.booleans()), max_size=10)


def by_sqlite(text, rows):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA case_sensitive_like = ON")
        database.execute("CREATE TABLE rows (a, b, s, t, p)")
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", rows)
        return [value for (value,) in database.execute(f"SELECT {text} FROM rows")]


def batch_of(rows):
    return Rows([dict(zip(COLUMNS, row, strict=True)) for row in rows])


@settings(max_examples=150)
@given(st.lists(texts(), min_size=1, max_size=3), ROWS)
def test_expressions_evaluated_together_give_what_sqlite_gives(written, rows):
    parsed = [parse(text, columns=COLUMNS) for text in written]
    results = Evaluator(parsed).evaluate(batch_of(rows))
    for text, expression, result in zip(written, parsed, results, strict=True):
        expected = by_sqlite(text, rows)
        assert result.to_pylist() == expected
        assert by_sqlite(expression.text, rows) == expected
        assert parse(expression.text, columns=COLUMNS) == expression
        if expression.kind == "boolean":
            [mask] = Evaluator([expression]).matches(batch_of(rows))
            assert mask.tolist() == [value == 1 for value in expected]


@given(st.text("a.%_\\é\n", max_size=4), st.lists(st.text("a.%\\é\n", max_size=3), max_size=20))
def test_like_matches_what_sqlite_matches(pattern, values):
    text, rows = f"s LIKE '{pattern}'", [(0, 0, value, "", True) for value in values]
    [result] = Evaluator([parse(text)]).evaluate(batch_of(rows))
    assert result.to_pylist() == by_sqlite(text, rows)


WORDS = "a s p 1 'a' NULL TRUE ( ) , + - * || = < AND OR NOT IN IS BETWEEN LIKE CASE WHEN THEN "
WORDS += 'ELSE END abs( coalesce( CAST( AS text . [ ] ; " SELECT'


@settings(max_examples=150)
@given(texts(depth=2), st.data())
def test_a_damaged_expression_is_refused_or_is_still_valid_sql(text, data):
    words = re.findall(r"'(?:[^']|'')*'|[\w.]+|[<>=!|]+|\S", text)
    start = data.draw(st.integers(0, len(words)))
    new = data.draw(st.lists(st.sampled_from(WORDS.split()), max_size=2))
    words[start : start + data.draw(st.integers(0, 2))] = new
    text = " ".join(words)
    try:
        expression = parse(text, columns=COLUMNS, other_columns=False)
    except ExpressionError as error:
        assert 0 <= error.position <= len(text)
    else:
        by_sqlite(text, [])
        assert (
            len(Evaluator([expression]).evaluate(batch_of([(1.0, None, "a", None, True)]))[0]) == 1
        )


@pytest.mark.parametrize("text", ["1 + 7 % 4", "9 - 7 % 4 * 2", "2 * 7 % 4", "-7 % 4", "7 % 0"])
def test_the_remainder_has_the_precedence_and_sign_that_it_has_in_sqlite(text):
    rows = [(0, 0, "", "", True)]
    assert Evaluator([parse(text)]).evaluate(batch_of(rows))[0].to_pylist() == by_sqlite(text, rows)
