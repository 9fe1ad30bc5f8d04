"""Decides which of a file's columns are read, under what name, and in what role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fraudstream.batch.names import fold
from fraudstream.batch.roles import NO_COLUMN, ULB_COLUMNS, ULB_INPUTS, Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import ValueKind
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.tables.cells import Kind
from fraudstream.tables.header import Header, listed
from fraudstream.tables.inference import TypeInference
from fraudstream.tables.source import Source

USUAL_NAMES = {"label": "Class", "time": "Time", "amount": "Amount", "id": "id"}
ROLE_KINDS = {"label": Kind.LABEL, "amount": Kind.NUMBER, "id": Kind.ID}
INPUT_KINDS = {
    "number": Kind.NUMBER,
    "binary": Kind.BINARY,
    "boolean": Kind.BOOLEAN,
    "category": Kind.TEXT,
    "entity": Kind.ENTITY,
}
INDEX_NAME = re.compile(r"|index|level0|unnamed:\d+(\.\d+)?|indexlevel\d+")


@dataclass(frozen=True)
class FileColumn:
    position: int
    name: str
    kind: Kind
    optional: bool


@dataclass(frozen=True)
class ColumnSelection:
    read: tuple[FileColumn, ...]
    columns: tuple[str, ...]
    """The columns that a batch holds as fields, and that `replay` sends."""
    kept: tuple[str, ...]
    roles: Roles
    label_known: bool
    clock: Clock
    reads_all: bool
    """True if no model says which columns are needed, so that all of them are read."""
    extra: tuple[FileColumn, ...] = ()
    """Columns in which a value that cannot be read counts as missing."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The extra columns that are read anyway, each with the name under which it is read."""


def select_columns(
    inference: TypeInference,
    source: Source,
    schema: Schema | None,
    trained: Roles | None,
    keep: Sequence[str],
    events: bool,
    labels: bool,
    extra: Mapping[str, ValueKind],
) -> ColumnSelection:
    file, flags = inference.file, source.roles
    header = Header(file.header, source.name)
    is_ulb = all(map(header.has, ULB_INPUTS)) and not header.has("V29")  # IEEE-CIS has V29.
    ulb = {header.adopt(name) for name in ULB_COLUMNS if is_ulb and header.has(name)}
    inputs = schema or Schema()
    needed = dict(zip(_find_inputs(header, inputs.names), inputs.columns, strict=True))
    model_roles = trained or Roles()
    dropped = _find_all(header, flags.drop, model_roles.drop, "--drop")
    entities = _find_all(header, flags.entities, model_roles.entities, "--entity")
    unsuitable = {
        at
        for at, c in needed.items()
        if c.optional or c.value_kind in ("binary", "boolean", "category")
    }
    role_columns = _find_roles(
        header, flags, model_roles, list(needed), {*dropped, *entities, *unsuitable}
    )
    kept = [header.find(name, "--keep") for name in keep]
    label_and_id = {role_columns[role] for role in ("label", "id") if role in role_columns}
    if clash := set(needed) & {*label_and_id, *entities, *(dropped if flags.drop else ())}:
        raise UsageError(
            f"{header.names[min(clash)]} is an input of the model: "
            "it cannot be given to --label, --id, --entity or --drop"
        )
    extra_columns = _find_extra(header, extra, model_roles, role_columns, entities)
    if not labels and role_columns.get("label") not in kept:
        role_columns.pop("label", None)

    others = [
        position
        for position, name in enumerate(header.names)
        if position not in dropped and not INDEX_NAME.fullmatch(fold(name))
    ]
    for role in ("time", "amount"):
        if role_columns.get(role) in unsuitable:
            raise UsageError(
                f"the model reads {header.names[role_columns[role]]} as another kind of value, "
                f"so it cannot be the {role}: omit --{role}"
            )
    if events and not (entities and "time" in role_columns):
        raise UsageError(
            f"{source.name} needs a time and a card: name them with --time and --entity"
        )

    kinds = dict.fromkeys(kept, Kind.TEXT)
    if schema is None:
        for position in others:
            header.find(header.names[position])  # This refuses a name that two columns share.
        kinds |= inference.kinds(
            [at for at in others if at not in {*ulb, *role_columns.values(), *entities}]
        )
        kinds |= dict.fromkeys(ulb.intersection(others), Kind.NUMBER)
    kinds |= dict.fromkeys(entities, Kind.ENTITY)
    kinds |= {at: ROLE_KINDS.get(role, Kind.TIMESTAMP) for role, at in role_columns.items()}
    kinds |= {
        at: INPUT_KINDS.get(column.value_kind, Kind.TIMESTAMP) for at, column in needed.items()
    }
    for position in {*kinds, *extra_columns.values()}:
        if file.kind_of(position) is None:
            raise FraudstreamError(
                f"{source.name}: column {header.names[position]} holds lists, records or bytes; "
                "store it as numbers or text"
            )
    time_column = role_columns.get("time")
    if (
        schema is None
        and not is_ulb
        and time_column is not None
        and inference.holds_day_numbers(time_column)
    ):
        raise FraudstreamError(
            f"{source.name}: column {header.names[time_column]} could be seconds or a "
            "spreadsheet's day numbers; save it as dates, or as seconds that count from 0"
        )
    clock = inputs.clock or Clock()
    for position in sorted(kinds):
        is_input = position in needed and needed[position].kind == "time"
        if is_input or (position == time_column and position not in needed):
            kinds[position], clock = inference.time(position, inputs.clock, source.date_order)
    required = {at for at in ulb if kinds.get(at) not in (Kind.TEXT, Kind.ENTITY)}
    required |= {*role_columns.values(), *entities[:events], *needed}
    required -= {role_columns.get("label")}  # An empty label is not known yet.
    required -= {at for at, column in needed.items() if column.optional}

    def named(positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(header.names[position] for position in positions)

    typed = {*needed, *entities, *role_columns.values()}
    own_extra = []
    for name, at in extra_columns.items():
        if at not in typed:
            kind = INPUT_KINDS.get(extra[name]) or inference.time(at, clock, source.date_order)[0]
            own_extra.append(FileColumn(at, name, kind, optional=True))
    hidden = label_and_id | (set(dropped) - {*needed, *kept})
    return ColumnSelection(
        read=tuple(
            FileColumn(at, header.names[at], kinds[at], at not in required) for at in sorted(kinds)
        ),
        columns=named(sorted(kinds.keys() - hidden)),
        kept=named(kept),
        roles=Roles(
            **{role: header.names[position] for role, position in role_columns.items()},
            entities=named(entities),
            drop=named(dropped),
        ),
        label_known=(
            "label" in role_columns
            or flags.label is not None
            or trained is not None
            or (is_ulb and set(others) <= {*ulb, *role_columns.values(), *entities})
        ),
        clock=clock,
        reads_all=schema is None,
        extra=tuple(own_extra),
        aliases={name: header.names[at] for name, at in extra_columns.items() if at in typed},
    )


def _find_extra(
    header: Header,
    names: Iterable[str],
    trained: Roles,
    role_columns: dict[str, int],
    entities: list[int],
) -> dict[str, int]:
    """The model's name for a role means the column that has this role. The label is never found."""
    by_role = {getattr(trained, role): role_columns.get(role) for role in ("time", "amount")}
    if len(entities) == len(trained.entities):
        by_role |= zip(trained.entities, entities, strict=True)
    found = {}
    for name in names:
        at = by_role.get(name)
        if at is None and header.has(name):
            at = header.find(name)
        if at is not None and at != role_columns.get("label"):
            found[name] = at
    return found


def _find_inputs(header: Header, inputs: Sequence[str]) -> list[int]:
    if missing := [name for name in inputs if not header.has(name)]:
        raise FraudstreamError(
            f"{header.file_name} has no column {listed(missing, 4)}, which the model needs "
            f"(it has {listed(header.names)}): add what is missing, or train a model on this file"
        )
    return [header.adopt(name) for name in inputs]


def _find_all(header: Header, given: Sequence[str], trained: Sequence[str], flag: str) -> list[int]:
    if given:
        return list(dict.fromkeys(header.find(name, flag) for name in given))
    return [header.adopt(name) for name in trained if header.has(name)]


def _find_roles(
    header: Header, flags: Roles, trained: Roles, inputs: Sequence[int], taken: set[int]
) -> dict[str, int]:
    """Find each role's column by its option, else as in training, else by its usual name."""
    found: dict[str, int] = {}
    for role in USUAL_NAMES:
        given = getattr(flags, role)
        if given is not None and fold(given) != NO_COLUMN:
            position = header.find(given, f"--{role}")
            if position in found.values():
                raise UsageError(f"{given} is given two roles: name another column for --{role}")
            found[role] = position
    for role, usual in USUAL_NAMES.items():
        if getattr(flags, role) is not None:
            continue
        unsuitable = {*taken, *found.values(), *(inputs if role in ("label", "id") else ())}
        in_training = getattr(trained, role)
        for name in filter(None, (in_training, usual)):
            if header.has(name) and (position := header.find(name)) not in unsuitable:
                adopts = name == in_training and position not in inputs
                found[role] = header.adopt(name) if adopts else position
                break
    return found
