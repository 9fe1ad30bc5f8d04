"""Loads a mapping file."""

from pathlib import Path

from pydantic import BaseModel

from fraudstream.batch.names import fold
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError
from fraudstream.expressions import Expression, converter, parse
from fraudstream.expressions.toml_file import TomlFile
from fraudstream.mapping.mapping import FieldMapping, is_rename


class MappingFile(BaseModel, extra="forbid"):
    where: str | None = None
    root: str | None = None
    fields: dict[str, str] = {}


def load_mapping(path: Path) -> FieldMapping:
    """Raises `FraudstreamError` with the line that is wrong."""
    file = TomlFile(path, MappingFile)
    content, convert = file.content, converter(Validator(Clock(calendar=True)))
    with file.at("where"):
        where = None if content.where is None else parse(content.where, convert, kind="boolean")
    with file.at("root"):
        root = None if content.root is None else parse(content.root, convert)
        if root and not is_rename(root):
            raise FraudstreamError("root must be the path of an object, such as data.object.")
    fields: dict[str, Expression] = {}
    for name, text in content.fields.items():
        with file.at("fields", name):
            if name in ("where", "root") and name not in text:
                raise FraudstreamError(
                    f"Below [fields], {name} is the name of a field. Move this line above [fields]."
                )
            if fold(name) in map(fold, fields):
                raise FraudstreamError(f"The field {name!r} is named twice. Remove one of them.")
            fields[name] = parse(text, convert)
    return FieldMapping(fields, where, root.columns[0][0] if root else ())
