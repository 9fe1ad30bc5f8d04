from hypothesis import example, given, settings
from hypothesis import strategies as st

from fraudstream_console.printing.tables import show_fields, table_line, table_lines
from fraudstream_console.printing.terminal import printable


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text())
@example("[red]a[/red] :smile: [link=x]")
@example("a\x1b[2J\nb\tc")
def test_a_cell_stays_text_on_one_line(text):
    cells = [f"<{text}>", "end"]
    assert table_lines([cells]) == [table_line(cells, [0, 0])] == [f"<{printable(text)}>  end"]


def test_long_values_are_not_wrapped_or_cut(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    value = ", ".join(["column"] * 2000)
    show_fields({"inputs": value, "id": 7})
    assert capsys.readouterr().out == f"inputs  {value}\nid      7\n"


def test_wide_characters_keep_the_columns_aligned():
    assert table_lines([["東京", 1], ["Oslo", 22]], align_right=True) == ["東京   1", "Oslo  22"]
    assert table_line(["東京", "1"], [5, 2], right=[1]) == "東京    1"
