"""Loads the TOML files that hold expressions, and reports any error with its file and line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from fraudstream.errors import FraudstreamError
from fraudstream.expressions.errors import hide_digits, unknown_name

MAX_BYTES = 256 * 1024
MAX_NESTING = 20
STRING_OR_MARK = re.compile(
    r'''"""(?:\\.?|[^\\])*?(?:"{3,5}|\Z)|"(?:\\.|[^"\\\n])*"?'''
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?|#[^\n]*|[][{}\n.,=]""",
    re.DOTALL,
)
Model = TypeVar("Model", bound=BaseModel)


class TomlFile(Generic[Model]):
    """A file that has been read and checked against a pydantic model. The result is `content`."""

    def __init__(self, path: Path, model: type[Model]) -> None:
        self.path = path
        self.text = self._read()
        self._ends = list(self._statement_ends())
        try:
            document = tomllib.loads(self.text)
        except ValueError as error:
            place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)$", str(error))
            line = int(place[1]) if place and place[1] else self.text.rstrip().count("\n") + 1
            problem = str(error)[: place.start()] if place else "A number is too long"
            raise self._error(line, f"This is not valid TOML: {problem[:200]}.") from None
        try:
            self.content = model.model_validate(document)
        except ValidationError as error:
            # A misspelled key is also reported as a missing one, which helps less.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            keys = first["loc"]
            name = next((key for key in reversed(keys) if isinstance(key, str)), "")
            problem = first["msg"].removeprefix("Value error, ").rstrip(".") + "."
            if first["type"] == "extra_forbidden":
                problem = unknown_name("key", name, _valid_keys(model, keys[:-1]))
            elif first["type"] == "missing":
                problem = f"The key {name!r} is missing."
            elif name:
                problem = f"The value of {hide_digits(name)[:80]!r} is wrong. {problem}"
            raise self._error(self.line(*keys), problem) from None

    @contextmanager
    def at(self, *keys: str | int) -> Iterator[None]:
        """Add the file and the line of these keys to a `FraudstreamError` from the block."""
        try:
            yield
        except FraudstreamError as error:
            raise self._error(self.line(*keys), str(error)) from None

    def line(self, *keys: str | int) -> int:
        """The line that sets a value such as `("rule", 2, "when")`, or else the line of its table.

        tomllib keeps no positions, so this finds the shortest start of the file that has the value.
        """

        def keys_found(end: int) -> int:
            value: Any = tomllib.loads(self.text[:end])
            for count, key in enumerate(keys):
                try:
                    value = value[key]
                except (LookupError, TypeError):
                    return count
            return len(keys)

        index = bisect_left(self._ends, keys_found(len(self.text)), key=keys_found)
        return self.text.count("\n", 0, self._ends[index - 1] if index else 0) + 1

    def _read(self) -> str:
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise FraudstreamError(f"Cannot read {self.path}: {error.strerror}.") from None
        if len(data) > MAX_BYTES:
            raise FraudstreamError(
                f"{self.path} is larger than the limit of {MAX_BYTES // 1024} KiB."
            )
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise self._error(line, "This is not UTF-8 text. Save the file as UTF-8.") from None

    def _statement_ends(self) -> Iterator[int]:
        """Where each statement ends. This refuses deep nesting, on which tomllib is very slow."""
        depth = dots = 0
        for match in STRING_OR_MARK.finditer(self.text):
            mark = match[0]
            depth += (mark in ("[", "{")) - (mark in ("]", "}"))
            dots = 0 if mark in (",", "=", "\n") else dots + (mark == ".")
            if max(depth, dots) > MAX_NESTING:
                line = self.text.count("\n", 0, match.start()) + 1
                raise self._error(line, f"Values can be nested only {MAX_NESTING} deep.")
            if mark == "\n" and not depth:
                yield match.end()
        yield len(self.text)

    def _error(self, line: int, problem: str) -> FraudstreamError:
        return FraudstreamError(f"{self.path}, line {line}: {hide_digits(problem)}")


def _valid_keys(annotation: Any, keys: tuple[str | int, ...]) -> list[str]:
    """The keys of the table that `keys` lead to, through nested models, lists and dicts."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [name for inner in get_args(annotation) for name in _valid_keys(inner, keys)]
    fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
    for i, key in enumerate(keys):
        if isinstance(key, str) and key in fields:
            return _valid_keys(fields[key].annotation, keys[i + 1 :])
    return list(fields)
