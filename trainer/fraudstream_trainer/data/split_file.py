"""Keeps a split on disk between the stages of a pipeline, as numpy arrays and no pickles."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats
from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.features.spec import DerivedSpec, WindowSpec
from fraudstream.files import whole_file
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split

ARRAYS = ("inputs", "labels", "times", "amounts")


class _Header(msgspec.Struct):
    method: str
    name: str
    columns: tuple[str, ...]
    roles: Roles
    unused: dict[str, str]
    schema: Schema | None
    spec: str | None
    notes: tuple[str, ...] = ()
    derived: str | None = None


def save_split(split: Split, path: Path) -> None:
    """The same split gives the same bytes."""
    first = split.training
    header = _Header(
        split.method,
        first.name,
        first.columns,
        first.roles,
        first.unused,
        first.schema,
        first.spec.model_dump_json() if first.spec else None,
        split.notes,
        first.derived.model_dump_json() if first.derived else None,
    )
    arrays: dict[str, Any] = {
        f"{name}.{field}": array
        for name, block in (split.blocks | {"gap": split.gap, "test_gap": split.test_gap}).items()
        if block is not None
        for field, array in _arrays(block).items()
        if array is not None
    }
    with whole_file(path) as file:
        np.savez(file, header=np.frombuffer(msgspec.json.encode(header), np.uint8), **arrays)


def _arrays(block: Dataset) -> dict[str, NDArray[Any] | None]:
    """The cards are only counted later, so each is stored as a serial number."""
    arrays = {field: getattr(block, field) for field in ARRAYS}
    if entities := block.roles.entities:
        arrays["cards"] = np.unique(block.batch.field(entities[0]), return_inverse=True)[1]
    return arrays


def batch_of(
    roles: Roles,
    labels: NDArray[np.bool_],
    times: Floats | None,
    amounts: Floats | None,
    cards: NDArray[np.intp] | None = None,
) -> Batch:
    """Rebuild a batch from the arrays that a split file stores. It stores no ids."""
    named = ((roles.time, times), (roles.amount, amounts))
    fields = {name: values for name, values in named if name and values is not None}
    if cards is not None:
        fields[roles.entities[0]] = cards.astype(str).astype(object)
    blank = np.full(len(labels), "", object)
    return Batch(np.arange(len(labels)), roles, fields, blank, blank, labels.astype(np.int8))


def load_split(path: Path) -> Split:
    with np.load(path) as stored:
        header = msgspec.json.decode(stored["header"].tobytes(), type=_Header)
        derived = DerivedSpec.model_validate_json(header.derived) if header.derived else None

        def block(name: str) -> Dataset:
            inputs, labels, times, amounts = (stored.get(f"{name}.{field}") for field in ARRAYS)
            return Dataset(
                header.name,
                batch_of(header.roles, labels, times, amounts, stored.get(f"{name}.cards")),
                header.columns,
                inputs,
                unused=header.unused,
                schema=header.schema,
                derived=derived,
                spec=WindowSpec.model_validate_json(header.spec) if header.spec else None,
            )

        test, gap, test_gap = (
            block(name) if f"{name}.labels" in stored else None
            for name in ("test", "gap", "test_gap")
        )
        return Split(
            header.method, block("training"), block("validation"), test, gap, test_gap, header.notes
        )
