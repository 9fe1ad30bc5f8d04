"""Decides which of a file's columns are read, under what name, and in what role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fraudstream.batch.names import fold
from fraudstream.batch.roles import NO_COLUMN, ULB_COLUMNS, ULB_INPUTS, Roles
from fraudstream.batch.schema import Schema
from fraudstream.batch.times import Clock
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.tables.cells import Kind
from fraudstream.tables.header import Header, listed
from fraudstream.tables.source import Source
from fraudstream.tables.survey import Survey

USUAL_NAMES = {"label": "Class", "time": "Time", "amount": "Amount", "id": "id"}
ROLE_KINDS = {"label": Kind.LABEL, "amount": Kind.NUMBER, "id": Kind.ID}
INPUT_KINDS = {"number": Kind.NUMBER, "boolean": Kind.BOOLEAN, "category": Kind.TEXT}
INDEX_NAME = re.compile(r"|index|level0|unnamed:\d+(\.\d+)?|indexlevel\d+")


@dataclass(frozen=True)
class FileColumn:
    position: int
    name: str
    kind: Kind
    optional: bool


@dataclass(frozen=True)
class Layout:
    read: tuple[FileColumn, ...]
    columns: tuple[str, ...]
    """Those that are delivered as data."""
    kept: tuple[str, ...]
    roles: Roles
    label_known: bool
    clock: Clock
    reads_all: bool
    """No model says which columns are needed."""


def lay_out(
    survey: Survey,
    source: Source,
    schema: Schema | None,
    card: Roles | None,
    keep: Sequence[str],
    events: bool,
) -> Layout:
    file, flags = survey.file, source.roles
    header = Header(file.header, source.name)
    is_ulb = all(map(header.has, ULB_INPUTS)) and not header.has("V29")  # as IEEE-CIS has
    ulb = {header.adopt(name) for name in ULB_COLUMNS if is_ulb and header.has(name)}
    inputs = schema or Schema()
    needed = dict(zip(_find_inputs(header, inputs.names), inputs.columns, strict=True))
    carded = card or Roles()
    dropped = _find_all(header, flags.drop, carded.drop, "--drop")
    entities = _find_all(header, flags.entities, carded.entities, "--entity")
    unfit = {at for at, c in needed.items() if c.optional or c.kind in ("boolean", "category")}
    single = _find_roles(header, flags, carded, list(needed), {*dropped, *entities, *unfit})
    kept = [header.find(name, "--keep") for name in keep]
    withheld = {single[role] for role in ("label", "id") if role in single}
    if clash := set(needed) & {*withheld, *entities, *(dropped if flags.drop else ())}:
        raise UsageError(
            f"{header.names[min(clash)]} is an input of the model: "
            "it cannot be given to --label, --id, --entity or --drop"
        )

    others = [
        position
        for position, name in enumerate(header.names)
        if position not in dropped and not INDEX_NAME.fullmatch(fold(name))
    ]
    for role in ("time", "amount"):
        if single.get(role) in unfit:
            raise UsageError(
                f"the model reads {header.names[single[role]]} otherwise: omit --{role}"
            )
    if events and not (entities and "time" in single):
        raise UsageError(
            f"{source.name} needs a time and a card: name them with --time and --entity"
        )

    kinds = dict.fromkeys(kept, Kind.TEXT)
    if schema is None:
        for position in others:
            header.find(header.names[position])  # refuses a name that two columns share
        kinds |= survey.kinds(
            [at for at in others if at not in {*ulb, *single.values(), *entities}]
        )
        kinds |= dict.fromkeys(ulb.intersection(others), Kind.NUMBER)
    kinds |= dict.fromkeys(entities, Kind.ENTITY)
    kinds |= {at: ROLE_KINDS.get(role, Kind.TIMESTAMP) for role, at in single.items()}
    kinds |= {at: INPUT_KINDS.get(column.kind, Kind.TIMESTAMP) for at, column in needed.items()}
    for position in kinds:
        if file.kind_of(position) is None:
            raise FraudstreamError(
                f"{source.name}: column {header.names[position]} holds lists, records or bytes; "
                "store it as numbers or text"
            )
    timed = single.get("time")
    if schema is None and not is_ulb and timed is not None and survey.holds_day_numbers(timed):
        raise FraudstreamError(
            f"{source.name}: column {header.names[timed]} could be seconds or a spreadsheet's day "
            "numbers; save it as dates, or as seconds that count from 0"
        )
    clock = inputs.clock or Clock()
    for position in sorted(kinds):
        is_input = position in needed and needed[position].kind == "time"
        if is_input or (position == timed and position not in needed):
            kinds[position], clock = survey.time(position, inputs.clock, source.date_order)
    strict = {
        at for at in kinds if at in ulb and kinds[at] not in (Kind.TEXT, Kind.ID, Kind.ENTITY)
    }
    strict |= {*single.values(), *entities[:events], *needed}
    strict -= {at for at, column in needed.items() if column.optional}

    def named(positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(header.names[position] for position in positions)

    hidden = withheld | (set(dropped) - {*needed, *kept})
    return Layout(
        read=tuple(
            FileColumn(at, header.names[at], kinds[at], at not in strict) for at in sorted(kinds)
        ),
        columns=named(sorted(kinds.keys() - hidden)),
        kept=named(kept),
        roles=Roles(
            **{role: header.names[position] for role, position in single.items()},
            entities=named(entities),
            drop=named(dropped),
        ),
        label_known=(
            "label" in single
            or flags.label is not None
            or card is not None
            or (is_ulb and set(others) <= {*ulb, *single.values(), *entities})
        ),
        clock=clock,
        reads_all=schema is None,
    )


def _find_inputs(header: Header, inputs: Sequence[str]) -> list[int]:
    if missing := [name for name in inputs if not header.has(name)]:
        raise FraudstreamError(
            f"{header.file_name} has no column {listed(missing, 4)}, which the model needs "
            f"(it has {listed(header.names)}): add what is missing, or train a model on this layout"
        )
    return [header.adopt(name) for name in inputs]


def _find_all(header: Header, said: Sequence[str], carded: Sequence[str], flag: str) -> list[int]:
    if said:
        return list(dict.fromkeys(header.find(name, flag) for name in said))
    return [header.adopt(name) for name in carded if header.has(name)]


def _find_roles(
    header: Header, flags: Roles, card: Roles, inputs: Sequence[int], taken: set[int]
) -> dict[str, int]:
    """Each role's column: by its flag, else by the card, else by its usual name."""
    found: dict[str, int] = {}
    for role in USUAL_NAMES:
        said = getattr(flags, role)
        if said is not None and fold(said) != NO_COLUMN:
            position = header.find(said, f"--{role}")
            if position in found.values():
                raise UsageError(f"{said} is given two roles: name another column for --{role}")
            found[role] = position
    for role, usual in USUAL_NAMES.items():
        if getattr(flags, role) is not None:
            continue
        unfit = {*taken, *found.values(), *(inputs if role in ("label", "id") else ())}
        carded = getattr(card, role)
        for name in filter(None, (carded, usual)):
            if header.has(name) and (position := header.find(name)) not in unfit:
                adopts = name == carded and position not in inputs
                found[role] = header.adopt(name) if adopts else position
                break
    return found
