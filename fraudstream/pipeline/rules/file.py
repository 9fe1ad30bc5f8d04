"""Loads a rules file and its lists. What depends on the model is checked by `RuleSet`."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, StrictBool, field_validator

from fraudstream.batch.card_numbers import may_hold_card
from fraudstream.errors import FraudstreamError
from fraudstream.expressions.toml_file import TomlFile
from fraudstream.pipeline.rules.lists import ValueList, read_list_file

MAX_RULES = 500
MAX_LISTS = 50
NAME = re.compile(r"[^\W_][\w .-]{0,63}")


class Rule(BaseModel, extra="forbid", frozen=True):
    name: str
    when: str
    action: Literal["allow", "block", "review"]
    dry_run: StrictBool = False
    max_share: float = Field(default=0.25, gt=0, le=1)
    """The scorer raises the alarm if the rule matches more than this share of the feed."""

    @field_validator("name")
    @classmethod
    def _can_be_shown(cls, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError(
                "A name has up to 64 letters, digits, spaces, dots, dashes and underscores, "
                "and begins with a letter or a digit"
            )
        if may_hold_card(name):
            raise ValueError("Alerts and logs show the name, so it cannot hold a card number")
        return name


class RulesContent(BaseModel, extra="forbid"):
    optional_fields: list[str] = []
    """The fields that a whole file or feed may lack."""
    lists: dict[str, str] = Field(default={}, max_length=MAX_LISTS)
    rule: list[Rule] = Field(default=[], max_length=MAX_RULES)


@dataclass(frozen=True, eq=False)
class RulesFile:
    toml: TomlFile[RulesContent]
    lists: Mapping[str, ValueList]

    @cached_property
    def version(self) -> str:
        """A hash of the file and of all its lists."""
        digest = hashlib.sha256(self.toml.text.encode())
        for values in self.lists.values():
            digest.update(hashlib.sha256(values.content).digest())
        return digest.hexdigest()[:12]

    def __reduce__(self) -> tuple[object, ...]:
        """Another process builds the lists again from their bytes. It reads no file."""
        return _rebuild, (self.toml, {name: each.content for name, each in self.lists.items()})


def load_rules(
    path: Path, earlier: RulesFile | None = None, pause: Callable[[], object] = lambda: None
) -> RulesFile:
    """Raises `FraudstreamError` with the line that is wrong.

    A list that has not changed since the `earlier` file is not built again.
    """
    toml = TomlFile(path, RulesContent)
    names = [rule.name for rule in toml.content.rule]
    for at, name in enumerate(names):
        with toml.at("rule", at, "name"):
            if names.index(name) < at:
                raise FraudstreamError(f"Two rules are named {name!r}. Rename one of them.")
    lists = {}
    for name, list_path in list_paths(toml).items():
        with toml.at("lists", name):
            content = read_list_file(list_path)
        old = earlier.lists.get(name) if earlier else None
        is_same = old is not None and old.content == content
        lists[name] = old if old is not None and is_same else ValueList(content, list_path, pause)
    return RulesFile(toml, lists)


def list_paths(toml: TomlFile[RulesContent]) -> dict[str, Path]:
    for name, text in toml.content.lists.items():
        with toml.at("lists", name):
            if "\0" in text:
                raise FraudstreamError("A file name cannot hold the character NUL.")
    return {name: toml.path.parent / text for name, text in toml.content.lists.items()}


def _rebuild(toml: TomlFile[RulesContent], contents: dict[str, bytes]) -> RulesFile:
    lists = {name: ValueList(contents[name], path) for name, path in list_paths(toml).items()}
    return RulesFile(toml, lists)
