"""Labelled transactions with their model inputs, held in memory for training."""

import logging
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Indexes
from fraudstream.batch.card_numbers import are_card_numbers
from fraudstream.batch.names import fold
from fraudstream.batch.roles import ULB_INPUTS, Roles
from fraudstream.batch.schema import Column, Schema
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.features.inputs import Inputs, to_inputs
from fraudstream.features.spec import DerivedSpec, WindowSpec
from fraudstream.tables import Source, Table, open_table
from fraudstream.tables.header import listed
from fraudstream_trainer.data.early_reports import REPORTED_EARLY, early_reports
from fraudstream_trainer.data.leakage import leaks_target
from fraudstream_trainer.data.options import DataOptions
from fraudstream_trainer.data.schema_inference import CandidateColumns, infer_schema
from fraudstream_trainer.models import Progress

if TYPE_CHECKING:
    from fraudstream_trainer.features.table import FeatureTable

log = logging.getLogger("fraudstream.training")


@dataclass(frozen=True)
class Dataset:
    """A batch with labels. `inputs` has a row for each transaction, named by `columns`."""

    name: str
    batch: Batch
    columns: tuple[str, ...]
    inputs: Inputs
    unused: dict[str, str] = field(default_factory=dict)
    """The columns that are left out of training, each with the reason."""
    schema: Schema | None = None
    """`None` if the inputs are the table's own columns, and all are required numbers."""
    candidates: CandidateColumns | None = None
    """The fields that the schema is inferred from. A block of a split no longer has them."""
    derived: DerivedSpec | None = None
    """If set, the features that it defines are the last inputs."""
    feature_table: "FeatureTable | None" = None
    """What features can be derived from. A block of a split no longer has it."""
    spec: WindowSpec | None = None
    """The history that the derived features need."""
    history_start: float = -math.inf
    """The time of the table's first transaction, from which the windows fill."""

    def __len__(self) -> int:
        return len(self.batch)

    @cached_property
    def labels(self) -> NDArray[np.bool_]:
        assert self.batch.labels is not None
        return self.batch.labels.view(np.bool_)

    @property
    def roles(self) -> Roles:
        return self.batch.roles

    @property
    def times(self) -> Floats | None:
        return self.batch.times

    @property
    def amounts(self) -> Floats | None:
        return self.batch.amounts

    @property
    def frauds(self) -> int:
        return int(self.labels.sum())

    @property
    def features(self) -> Schema:
        return self.schema or Schema.of(self.columns[: self._own_width])

    @property
    def own_inputs(self) -> Inputs:
        """The inputs without the derived features."""
        return self.inputs[:, : self._own_width]

    @property
    def _own_width(self) -> int:
        return len(self.columns) - len(Schema(self.derived.columns if self.derived else ()).inputs)

    @property
    def is_ulb(self) -> bool:
        return set(ULB_INPUTS) <= set(self.columns) and "V29" not in self.columns

    @property
    def has_calendar_time(self) -> bool:
        """Whether the times are dates. No model takes a date itself as an input."""
        return self.schema is not None and self.schema.clock is not None

    def with_time_as_input(self) -> Self:
        if self.roles.time is None or self.times is None or self.has_calendar_time or self.derived:
            return self
        inputs = np.column_stack([self.inputs, self.times.astype(np.float32)])
        schema = self.schema and Schema((*self.schema.columns, Column(self.roles.time)))
        return replace(self, columns=(*self.columns, self.roles.time), inputs=inputs, schema=schema)

    def with_schema_from(self, rows: Indexes) -> Self:
        """Infer the schema from these rows, and compute the inputs of all rows with it."""
        if self.candidates is None:
            return self
        schema, unused = infer_schema(self.batch, self.candidates, rows)
        features = self.feature_table
        if not schema.columns and not (features and (features.own or features.core)):
            why = "".join(f"; {name}: {why}" for name, why in list(unused.items())[:3])
            raise FraudstreamError(
                f"{self.name} has no column to learn from{why}; check --drop and the other roles"
            )
        return replace(
            self,
            columns=schema.inputs,
            inputs=to_inputs(schema, self.batch),
            unused=unused,
            schema=None if schema == Schema.of(schema.names) else schema,
        )

    def with_derived_features(self, training: Indexes, validation: Indexes, seed: int) -> Self:
        """Add the user's features, and the automatic ones that help on the validation rows."""
        if self.feature_table is None or self.candidates is None:
            return self
        kept, blocks = self.candidates.kept, (training, validation)
        found = self.feature_table.derive(
            self.features, self.inputs, self.unused, kept, blocks, seed
        )
        columns = self.columns + Schema(found.spec.columns if found.spec else ()).inputs
        return replace(
            self, columns=columns, inputs=found.inputs, derived=found.spec, unused=found.unused
        )

    def refuse_target_leakage(self, rows: Indexes) -> None:
        """Raises `FraudstreamError` if one column alone predicts the label in these rows."""
        if self.candidates is None:
            return
        read = set(self.features.names) - {*self.candidates.kept, self.roles.amount}
        checked = [name for name in self.candidates.names if name in read]
        labels = self.labels[rows]
        if found := [n for n in checked if leaks_target(self.batch.field(n)[rows], labels)]:
            names = shlex.quote(",".join(found))
            raise FraudstreamError(
                f"{self.name}: {listed(found)} gives the label away, so it was probably filled in "
                f"afterwards: leave it out with --drop {names}, or, if it is known when a "
                f"transaction arrives, give --keep {names}"
            )

    def take(self, rows: Indexes) -> Self:
        """Select rows. To save memory, only the time, the amount and the card remain as fields."""
        names = filter(None, (self.roles.time, self.roles.amount, *self.roles.entities[:1]))
        batch = replace(self.batch, fields={name: self.batch.fields[name] for name in names})
        return replace(
            self, batch=batch[rows], inputs=self.inputs[rows], candidates=None, feature_table=None
        )


def read_dataset(
    source: Source,
    progress: Progress = lambda fraction, detail: None,
    options: DataOptions = DataOptions(),  # noqa: B008
) -> Dataset:
    """Read a labelled table. Its schema comes from all rows, until a split infers it again.

    It has no derived features yet, because they are learnt from the blocks of a split.
    """
    parts: list[Batch] = []
    own_features = None
    if options.features is not None:
        from fraudstream_trainer.features.user_file import FeatureFile

        own_features = FeatureFile(options.features)
    with open_table(source, events=bool(source.roles.entities)) as table:
        if table.roles.label is None:
            raise no_label(table.name)
        available = [n for n in table.columns if n not in (table.roles.time, *table.roles.entities)]
        kept = _find_kept(options.keep, available, table)
        label_delay, first_time = options.delay(table), options.first_time(table)
        for part in table:
            if not parts:
                _refuse_cards_as_ids(table, part)
            parts.append(part)
            progress(table.fraction_read(), f"{part.positions[-1]:,} rows")
    rows = Batch.concatenate(parts)
    del parts, part
    derived = None
    is_plain_ulb = set(available) == set(ULB_INPUTS) and not table.clock.calendar
    if own_features or rows.roles.entities or not is_plain_ulb:
        from fraudstream_trainer.features.table import FeatureTable

        derived = FeatureTable.of(table, rows, own_features, label_delay)
    used = np.ones(len(rows), np.bool_)
    if first_time is not None and rows.times is not None:
        used = rows.times >= first_time
        if not used.any():
            raise UsageError(f"{table.name} ends before --train-from {options.train_from}")
    if derived is not None and (repeats := int((used & derived.repeats).sum())):
        log.info("Left out %s rows that repeat an earlier transaction.", f"{repeats:,}")
        used &= ~derived.repeats
    if unlabelled := int((used & ~rows.has_label).sum()):
        count = int(used.sum())
        if unlabelled == count:
            raise FraudstreamError(
                f"{table.name}: column {table.roles.label} is empty in all {count:,} rows, "
                "so there is nothing to learn from; give transactions whose outcome is known"
            )
        log.warning(
            "Left out %s of %s rows, which have no label yet", f"{unlabelled:,}", f"{count:,}"
        )
        used &= rows.has_label
        assert rows.labels is not None
        if (early := used & early_reports(rows.labels, rows.times)).any():
            log.warning("Left out %s rows, %s.", f"{early.sum():,}", REPORTED_EARLY)
            used &= ~early
        if not used.any():
            raise FraudstreamError(
                f"{table.name} has labels only for the frauds that were reported early: give "
                "older transactions, or write 0 for those that are known to be genuine"
            )
    if not used.all():
        rows, derived = rows[used], derived and derived[used]
    if derived is None:
        inputs = to_inputs(Schema.of(ULB_INPUTS), rows)
        return Dataset(table.name, rows.with_roles_only(), ULB_INPUTS, inputs)
    if set(available) >= set(ULB_INPUTS):  # The order of the header must not change the model.
        available = list(dict.fromkeys([*ULB_INPUTS, *available]))
    candidates = CandidateColumns(available, table.clock, kept)
    dataset = Dataset(
        table.name,
        rows,
        columns=(),
        inputs=np.empty((len(rows), 0), "f4"),
        candidates=candidates,
        feature_table=derived,
        spec=derived.history,
        history_start=derived.history_start,
    )
    return dataset.with_schema_from(np.arange(len(rows)))


def _find_kept(keep: Sequence[str], available: Sequence[str], table: Table) -> list[str]:
    by_fold = {fold(name): name for name in available}
    for name in keep:
        if fold(name) not in by_fold:
            raise UsageError(
                f"{table.name} has no column {name} to learn from (--keep): "
                f"choose among {listed(available)}"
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
