"""Reads the file of `train --features`."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from fraudstream.batch.names import fold
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Expression, ExpressionError
from fraudstream.expressions.toml_file import TomlFile
from fraudstream.features.derived import parse_feature
from fraudstream.features.spec import FieldKind

MAX_FEATURES = 500
MAX_NAME_LENGTH = 80


class _FeatureTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    features: dict[str, str] = Field(min_length=1, max_length=MAX_FEATURES)


class FeatureFile:
    def __init__(self, path: Path) -> None:
        """Raises `FraudstreamError` if the file is not a table of names and texts."""
        self._file = TomlFile(path, _FeatureTable)

    def parse(
        self, kinds: Mapping[str, FieldKind], roles: Roles, clock: Clock
    ) -> dict[str, Expression]:
        """Raises `FraudstreamError` with the line of the first feature that is wrong."""
        expressions, columns = {}, set(map(fold, kinds))
        for name, text in self._file.content.features.items():
            with self._file.at("features", name):
                if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
                    raise FraudstreamError(
                        f"A feature's name needs 1 to {MAX_NAME_LENGTH} printable characters."
                    )
                if fold(name) in columns:
                    raise FraudstreamError(f"A column is named {name!r} too. Rename the feature.")
                expressions[name] = _parse(text, kinds, roles, clock)
        return expressions


def _parse(text: str, kinds: Mapping[str, FieldKind], roles: Roles, clock: Clock) -> Expression:
    try:
        expression = parse_feature(text, kinds, clock)
    except ExpressionError as error:
        for name in filter(None, (roles.label, roles.id, *roles.drop)):
            if error.problem.casefold().startswith(f"there is no column named {name!r}".casefold()):
                raise FraudstreamError(
                    f"A feature cannot read {name!r}, because it is the label or the id, or was "
                    "given to --drop."
                ) from None
        raise
    if expression.windows and not roles.entities:
        raise FraudstreamError("This feature needs history: name the card with --entity.")
    if expression.kind == "time":
        raise FraudstreamError(
            "A model cannot learn from a date itself. Use hour, weekday or seconds_between."
        )
    return expression
