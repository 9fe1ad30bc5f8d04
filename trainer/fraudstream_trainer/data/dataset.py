"""Labelled transactions, held in memory to learn from."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.batch.card_numbers import are_card_numbers
from fraudstream.batch.names import fold
from fraudstream.batch.roles import ULB_INPUTS, Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.history.offline import all_features
from fraudstream.features.history.spec import HistorySpec
from fraudstream.features.inputs import to_inputs
from fraudstream.tables import Source, Table, open_table
from fraudstream.tables.layout import listed
from fraudstream_trainer.data.leakage import leaks_target
from fraudstream_trainer.data.options import Reading
from fraudstream_trainer.data.schema_inference import Candidates, infer_schema
from fraudstream_trainer.models import Progress


@dataclass(frozen=True)
class Dataset:
    """`inputs` has a row for each transaction and a column for each of `columns`."""

    name: str
    columns: tuple[str, ...]
    roles: Roles
    inputs: NDArray[np.float32]
    labels: NDArray[np.bool_]
    times: NDArray[np.float64] | None
    amounts: NDArray[np.float64] | None
    unused: dict[str, str] = field(default_factory=dict)
    """Why each column that has no role is no input either."""
    schema: Schema | None = None
    """`None` where the inputs are the table's own columns, all required numbers."""
    candidates: Candidates | None = None
    """The raw columns, until the schema has been learnt from a training block."""
    spec: HistorySpec | None = None
    """If set, its features are the last inputs."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def frauds(self) -> int:
        return int(self.labels.sum())

    @property
    def features(self) -> Schema:
        return self.schema or Schema.of(self.columns[: self._own_width])

    @property
    def own_inputs(self) -> NDArray[np.float32]:
        """Without those of history."""
        return self.inputs[:, : self._own_width]

    @property
    def _own_width(self) -> int:
        return len(self.columns) - (len(self.spec.names) if self.spec else 0)

    @property
    def is_ulb(self) -> bool:
        return set(ULB_INPUTS) <= set(self.columns) and "V29" not in self.columns

    @property
    def dated(self) -> bool:
        """The time is a calendar time, which is no model's input."""
        return self.schema is not None and self.schema.clock is not None

    def with_time_as_input(self) -> Self:
        if self.roles.time is None or self.times is None or self.dated or self.spec:
            return self
        inputs = np.column_stack([self.inputs, self.times.astype(np.float32)])
        schema = self.schema and Schema((*self.schema.columns, Column(self.roles.time)))
        return replace(self, columns=(*self.columns, self.roles.time), inputs=inputs, schema=schema)

    def as_learnt_from(self, rows: NDArray[np.intp]) -> Self:
        """With the schema that these rows give, and every row's inputs by it."""
        if self.candidates is None:
            return self
        schema, unused = infer_schema(self.candidates, self.roles, self.times, rows)
        if not schema.columns and self.spec is None:
            why = "".join(f"; {name}: {why}" for name, why in list(unused.items())[:3])
            raise FraudstreamError(
                f"{self.name} has no column to learn from{why}; check --drop and the other roles"
            )
        history = self.inputs[:, self._own_width :] if self.spec else None
        return replace(
            self,
            columns=schema.inputs + self.columns[self._own_width :],
            inputs=to_inputs(schema, self.candidates.batch, history),
            unused=unused,
            schema=None if schema == Schema.of(schema.names) else schema,
        )

    def refuse_giveaways(self, rows: NDArray[np.intp]) -> None:
        """Raises `FraudstreamError` if, in these rows, a column alone tells the label."""
        if self.candidates is None:
            return
        read = set(self.features.names) - {*self.candidates.kept, self.roles.amount}
        labels = self.labels[rows]
        if found := [
            n for n, v in self._raw.items() if n in read and leaks_target(v[rows], labels)
        ]:
            names = shlex.quote(",".join(found))
            raise FraudstreamError(
                f"{self.name}: {listed(found)} gives the label away, so it was probably filled in "
                f"afterwards: leave it out with --drop {names}, or, if it is known when a "
                f"transaction arrives, give --keep {names}"
            )

    @property
    def _raw(self) -> Mapping[str, NDArray[Any]]:
        table = self.candidates
        return {} if table is None else {name: table.batch.field(name) for name in table.names}

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(
            self,
            inputs=self.inputs[rows],
            labels=self.labels[rows],
            times=None if self.times is None else self.times[rows],
            amounts=None if self.amounts is None else self.amounts[rows],
            candidates=None,
        )


def read_dataset(
    source: Source,
    progress: Progress = lambda fraction, detail: None,
    reading: Reading = Reading(),  # noqa: B008
) -> Dataset:
    """Read a labelled table. Its schema is a draft from all rows, which a split learns anew."""
    parts: list[Batch] = []
    with open_table(source, events=bool(source.roles.entities)) as table:
        if table.roles.label is None:
            raise no_label(table.name)
        offered = [n for n in table.columns if n not in (table.roles.time, *table.roles.entities)]
        kept = _find_kept(reading.keep, offered, table)
        spec, first_time = reading.spec(table), reading.first_time(table)
        for part in table:
            if not parts:
                _refuse_cards_as_ids(table, part)
            parts.append(part)
            progress(table.fraction_read(), f"{part.positions[-1]:,} rows")
    rows, roles = Batch.concatenate(parts), table.roles
    past = all_features(spec, rows) if spec else np.empty((len(rows), 0), np.float32)
    if first_time is not None and rows.times is not None:
        later = np.flatnonzero(rows.times >= first_time)
        if not len(later):
            raise UsageError(f"{table.name} ends before --train-from {reading.train_from}")
        rows, past = rows[later], past[later]
    assert rows.labels is not None
    labelled = Dataset(
        name=table.name,
        columns=spec.names if spec else (),
        spec=spec,
        roles=roles,
        inputs=past,
        labels=rows.labels.astype(np.bool_),
        times=rows.times,
        amounts=rows.amounts,
    )
    if set(offered) == set(ULB_INPUTS) and not table.clock.calendar and spec is None:
        return replace(labelled, columns=ULB_INPUTS, inputs=to_inputs(Schema.of(ULB_INPUTS), rows))
    if set(offered) >= set(ULB_INPUTS):  # the same model, however the header is ordered
        offered = list(dict.fromkeys([*ULB_INPUTS, *offered]))
    del parts, part
    candidates = Candidates(rows, offered, table.clock, kept)
    return replace(labelled, candidates=candidates).as_learnt_from(np.arange(len(labelled)))


def _find_kept(keep: Sequence[str], offered: Sequence[str], table: Table) -> list[str]:
    by_fold = {fold(name): name for name in offered}
    for name in keep:
        if fold(name) not in by_fold:
            raise UsageError(
                f"{table.name} has no column {name} to learn from (--keep): "
                f"choose among {listed(offered)}"
            )
    return [by_fold[fold(name)] for name in keep]


def _refuse_cards_as_ids(table: Table, rows: Batch) -> None:
    if are_card_numbers(rows.ids.tolist()):
        raise UsageError(
            f"{table.name}: column {table.roles.id} holds card numbers, which name a card and not "
            f"a transaction: give --entity {table.roles.id} --id none"
        )


def no_label(table_name: str) -> FraudstreamError:
    return FraudstreamError(
        f"{table_name} has no label column: name the one that marks frauds with --label"
    )
