"""Turns outcome messages into one batch of labels, with the validation that transactions get."""

from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, as_labels
from fraudstream.batch.faults import Fault
from fraudstream.batch.roles import Roles
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator, ValueKind
from fraudstream.codecs.json import read_object, screened
from fraudstream.codecs.parsed import Wanted
from fraudstream.codecs.reading import unreadable


class _Fields(msgspec.Struct, gc=False):
    format_version: Literal[1] = 1
    id: Any = None
    label: Any = None
    run: Any = None
    time: float | str | None = None
    known_at: float | str | None = None
    amount: float | str | None = None
    entities: dict[str, Any] | None = None


_parse = msgspec.json.Decoder(_Fields, float_hook=str).decode
_find = Wanted({}).find


class DecodedOutcomes(NamedTuple):
    """The batch's positions and the faults go by the message's index."""

    batch: Batch
    known_at: Floats
    """For each row of the batch. It is NaN if the message does not say."""
    faults: dict[int, Fault]


def decode_outcomes(values: Sequence[bytes | None], roles: Roles, clock: Clock) -> DecodedOutcomes:
    """The batch has the time, the amount and the entities under the names that `roles` gives."""
    outcomes, faults = _read(values)
    validator = Validator(clock)

    def column(name: str, kind: ValueKind, cells: Any = None) -> NDArray[Any]:
        cells = list(map(attrgetter(name), outcomes)) if cells is None else cells
        found, problems = validator.convert(cells, kind, optional=name not in ("id", "label"))
        for at, problem in problems.items():
            cause = "missing-field" if problem.is_missing else problem.cause
            faults.setdefault(at, Fault(cause, f"the outcome's {name} {problem.complaint}"))
        return found

    ids, labels = column("id", "id"), as_labels(column("label", "label"))
    runs, known_at = column("run", "category"), column("known_at", "time")
    times, amounts = column("time", "time"), column("amount", "number")
    fields = {name: found for name, found in ((roles.time, times), (roles.amount, amounts)) if name}
    entities = list(map(attrgetter("entities"), outcomes))
    for name in roles.entities:
        fields[name] = column(name, "entity", _entity_cells(entities, name))
    batch = Batch(np.arange(len(values)), roles, fields, ids, runs, labels)
    if not faults:
        return DecodedOutcomes(batch, known_at, faults)
    valid = np.delete(batch.positions, list(faults))
    return DecodedOutcomes(batch[valid], known_at[valid], dict(sorted(faults.items())))


def _entity_cells(entities: list[Any], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), entities))
    except (KeyError, TypeError):  # An outcome lacks the entity, or spells its name in another way.
        return [_find(each, (name,)) if each else None for each in entities]


def _read(values: Sequence[bytes | None]) -> tuple[list[_Fields], dict[int, Fault]]:
    outcomes, faults = [], {}
    for at, value in enumerate(screened(values)):
        try:
            outcomes.append(_parse(value))
        except (msgspec.DecodeError, RecursionError):
            found = _read_one(values[at])
            outcomes.append(found if isinstance(found, _Fields) else _Fields())
            if isinstance(found, Fault):
                faults[at] = found
    return outcomes, faults


def _read_one(value: bytes | None) -> _Fields | Fault:
    """Finds out why the quick parser refused a message. A wrong value is left to the validation."""
    fields = unreadable(value) or read_object(value or b"")
    if isinstance(fields, Fault):
        return fields
    if str(fields.pop("format_version", 1)) != "1":
        return Fault("unknown-schema", "the outcome's format_version is not 1: upgrade fraudstream")
    if not isinstance(fields.get("entities"), dict | None):
        return Fault("not-an-object", "the outcome's entities are no JSON object")
    return _Fields(**{name: fields[name] for name in _Fields.__struct_fields__ if name in fields})
