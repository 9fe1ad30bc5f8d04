from typing import Literal

import pytest
from pydantic import BaseModel

from fraudstream.errors import FraudstreamError
from fraudstream.expressions.toml_file import MAX_BYTES, TomlFile
from tests.core.expressions.rows import parse


class Rule(BaseModel, extra="forbid"):
    when: str
    action: Literal["block", "review"]


class Rules(BaseModel, extra="forbid"):
    lists: dict[str, str] = {}
    rule: list[Rule] = []


TEXT = """# It's a comment with a [bracket.
[lists]
bad = 'bad[.txt'

[[rule]]
when = '''
[[rule]]
when = "inside text"
'''
action = "block"

[[rule]]
action = "review"
when = \"\"\"
  amount >\"\"\"
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_with_a_byte_order_mark_loads_and_its_values_have_lines(tmp_path, newline):
    path = tmp_path / "rules.toml"
    path.write_text(TEXT, encoding="utf-8-sig", newline=newline)
    file = TomlFile(path, Rules)
    assert (file.line("lists", "bad"), file.line("rule", 0, "action")) == (3, 10)
    with (
        pytest.raises(FraudstreamError, match=r"rules.toml, line 14: At character 11 "),
        file.at("rule", 1, "when"),
    ):
        parse(file.content.rule[1].when)


@pytest.mark.parametrize(
    ("new", "problem"),
    [
        (b'acton = "review"', "line 13: There is no key named 'acton'. Did you mean 'action'?"),
        (b"", "line 12: The key 'action' is missing."),
        (b'action = "4111111111111111"', "line 13: The value of 'action' is wrong. Input should"),
        (b"4111111111111111 = 1", "line 13: There is no key named '****'."),
        (b"action = review", "line 13: This is not valid TOML"),
        (b'action = "caf\xe9"', "line 13: This is not UTF-8"),
        (b"action = " + b"[" * 5000, "line 13: Values can be nested only"),
        (b"a." * 5000 + b"a = 1", "line 13: Values can be nested only"),
        (b"#" * MAX_BYTES, "larger than the limit of 256 KiB"),
    ],
    ids=range(9),
)
def test_a_wrong_file_is_refused_with_its_line(tmp_path, new, problem):
    path = tmp_path / "rules.toml"
    path.write_bytes(TEXT.encode().replace(b'action = "review"', new))
    with pytest.raises(FraudstreamError) as refusal:
        TomlFile(path, Rules)
    assert problem in str(refusal.value)
    assert str(path) in str(refusal.value)
    assert "11111111" not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FraudstreamError, match=r"Cannot read .*rules.toml: No such file"):
        TomlFile(tmp_path / "rules.toml", Rules)
