"""The derived features of a training table: which ones it gets, their values and their inputs."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Indexes, Selection, Texts, is_missing
from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import Clock
from fraudstream.batch.validation import Validator
from fraudstream.errors import FraudstreamError, UsageError
from fraudstream.expressions import BatchRows, Evaluator, Expression
from fraudstream.features.derived import DerivedInputs, parse_feature
from fraudstream.features.inputs import Inputs
from fraudstream.features.plan import LOOK_BACK, WindowPlan, pause_of
from fraudstream.features.spec import OUTCOME_WAIT, DerivedSpec, FieldKind, WindowSpec
from fraudstream.tables import Table
from fraudstream_trainer.data.schema_inference import as_optional, common_categories
from fraudstream_trainer.features import candidates
from fraudstream_trainer.features.computation import ROWS_AT_ONCE, FeatureComputer
from fraudstream_trainer.features.encodings import Encoder
from fraudstream_trainer.features.fields import field_columns, field_kinds, with_times_read
from fraudstream_trainer.features.sources import Sources, find_sources
from fraudstream_trainer.features.user_file import FeatureFile

GENUINE_ROWS_TO_SELECT_ON = 150_000
ROWS_FOR_PAUSES = 20_000


@dataclass(frozen=True)
class DerivedColumns:
    spec: DerivedSpec | None
    """`None` if no feature was kept."""
    inputs: Inputs
    """The table's own inputs, and then those of the features."""
    unused: dict[str, str]


@dataclass(frozen=True)
class FeatureTable:
    """All rows of a table, since also those that are not learnt from fill the windows."""

    name: str
    rows: Batch
    used: Indexes
    """The rows of the dataset. All other positions that the methods take count among these."""
    kinds: dict[str, FieldKind]
    clock: Clock
    label_delay: float
    windows: list[float]
    own: dict[str, Expression]
    """The user's features."""
    core: dict[str, Expression]
    repeats: NDArray[np.bool_]
    history: WindowSpec | None = None
    history_start: float = -math.inf

    @classmethod
    def of(cls, table: Table, rows: Batch, file: FeatureFile | None, label_delay: float) -> Self:
        roles, clock = rows.roles, table.clock if table.clock.calendar else Clock()
        kinds = field_kinds(table, rows)
        windows = candidates.windows_for(0.0 if rows.times is None else float(np.ptp(rows.times)))
        texts = candidates.core_features(roles, windows)
        for name in texts.keys() & kinds.keys():
            raise UsageError(f"history has a feature named '{name}' too: --drop that column")
        core = {name: parse_feature(text, kinds, clock) for name, text in texts.items()}
        own = file.parse(kinds, roles, clock) if file else {}
        rows = with_times_read(rows, _kinds_read(kinds, own.values()), clock, table.name)
        everything, repeats = np.arange(len(rows)), np.zeros(len(rows), np.bool_)
        made = cls(
            table.name, rows, everything, kinds, clock, label_delay, windows, own, core, repeats
        )
        return made._with_history() if roles.entities else made

    def __getitem__(self, rows: Selection) -> Self:
        return replace(self, used=self.used[rows], repeats=self.repeats[rows])

    def derive(
        self,
        own: Schema,
        inputs: Inputs,
        unused: Mapping[str, str],
        kept: Collection[str],
        blocks: tuple[Indexes, Indexes],
        seed: int,
    ) -> DerivedColumns:
        """Learn the tables from the training block, and choose features on the validation block.

        `own` and `inputs` are of the columns that are inputs as they are. `kept` is `--keep`.
        """
        learnt, roles = self.used[blocks[0]], self.rows.roles
        sources = find_sources(self.rows, learnt, self.kinds, self.clock, own, unused, kept)
        encoder, texts = self._candidates(sources, learnt, own)
        fixed = self.core | self.own
        taken = {*fixed, *self.kinds, *own.inputs}
        tried = {
            name: parse_feature(text, self.kinds, self.clock, tables=encoder.encodings)
            for name, text in texts.items()
            if name not in taken
        }
        if not (fixed or tried):
            return DerivedColumns(None, inputs, {**unused, **sources.refused})
        stored = candidates.stored_values(roles, sources) if roles.entities else []
        all_read = _kinds_read(self.kinds, (fixed | tried).values())
        rows = with_times_read(self.rows, all_read, self.clock, self.name)
        computer = FeatureComputer(
            rows, learnt, (fixed | tried).values(), encoder.encodings, self.clock, self.label_delay
        )
        chosen = fixed | self._select(computer, fixed, tried, inputs, blocks, seed)
        kinds = _kinds_read(
            self.kinds,
            [*chosen.values(), *(parse_feature(each, self.kinds, self.clock) for each in stored)],
        )
        unused = {
            name: f"{reason}, and no feature of it helped" if name in all_read else reason
            for name, reason in {**unused, **sources.refused}.items()
            if name not in kinds
        }
        if not chosen:
            return DerivedColumns(None, inputs, unused)
        values, categories = computer.values(chosen, self.used)
        tables = dict.fromkeys(name for each in chosen.values() for name in each.tables)
        spec = DerivedSpec(
            expressions={name: each.text for name, each in chosen.items()},
            kinds=kinds,
            fields=tuple(
                f for f in field_columns(rows, kinds, self.clock) if f.name not in own.names
            ),
            columns=self._columns(values, categories, blocks[0]),
            tables={name: encoder.encodings[name].table for name in tables},
            stored=tuple(stored),
        )
        for name in set(Schema(spec.columns).inputs).intersection(own.inputs):
            raise UsageError(f"a feature and a column both give an input '{name}': rename one")
        return DerivedColumns(spec, _with_inputs(inputs, Schema(spec.columns), values), unused)

    def _with_history(self) -> Self:
        from fraudstream.features.store import FeatureStore  # numba is slow to import.

        plan = WindowPlan.of((self.core | self.own).values(), self.label_delay, self.clock)
        amount = candidates.stored_values(self.rows.roles, Sources())
        entities = self.rows.roles.entities
        kept = plan.keeping(parse_feature(each, self.kinds, self.clock) for each in amount)
        store = FeatureStore(kept.with_pauses(entities, plan.longest))
        added = store.add(self.rows)
        sample = store.read(added[:: 1 + len(self.rows) // ROWS_FOR_PAUSES])
        pauses = {
            name: _median_pause(sample.values[sample.places[pause_of(name, plan.longest)]])
            for name in entities
        }
        history = WindowSpec(
            entities=entities,
            longest=plan.longest,
            label_delay=plan.label_delay,
            warm_up=max(map(plan.history_for, plan.definitions)),
            keep=LOOK_BACK + max(OUTCOME_WAIT, plan.label_delay),
            usual_pauses={name: pause for name, pause in pauses.items() if pause < math.inf},
        )
        start = store.complete_from(plan=replace(plan, warm_up=0.0))
        return replace(self, repeats=added.repeats, history=history, history_start=start)

    def _candidates(
        self, sources: Sources, learnt: Indexes, own: Schema
    ) -> tuple[Encoder, dict[str, str]]:
        roles, rows = self.rows.roles, BatchRows(self.rows, Validator(self.clock))

        def evaluate(text: str) -> Any:
            return Evaluator([parse_feature(text, self.kinds, self.clock)]).vectors(rows)[0]

        encoder = Encoder(self.rows, learnt, evaluate, self.label_delay if roles.entities else 0.0)
        encoder.encode_categories(sources)
        risk = None
        if sources.categories or roles.entities:
            categories = sources.followed_categories if roles.entities else sources.categories
            risk = encoder.encode_risk(categories, any("hour" in c.parts for c in own.columns))
        texts = dict(candidates.stateless_features(sources)) | encoder.features
        return encoder, texts | dict(
            candidates.history_features(roles, sources, self.windows, risk)
        )

    def _select(
        self,
        computer: FeatureComputer,
        fixed: dict[str, Expression],
        tried: dict[str, Expression],
        inputs: Inputs,
        blocks: tuple[Indexes, Indexes],
        seed: int,
    ) -> dict[str, Expression]:
        if not tried:
            return {}
        from fraudstream_trainer.features.selection import helpful_features

        random = np.random.default_rng(seed)

        def sample(block: Indexes) -> tuple[Inputs, NDArray[np.bool_]]:
            assert self.rows.labels is not None
            labels = self.rows.labels[self.used[block]] == 1
            drawn = labels | (random.random(len(block)) < GENUINE_ROWS_TO_SELECT_ON / len(block))
            values, _ = computer.values(fixed | tried, self.used[block[drawn]])
            return np.vstack([inputs[block[drawn]].T, *values.values()], dtype="f4").T, labels[
                drawn
            ]

        width = inputs.shape[1] + len(fixed)
        may_keep_none = width > 0 and self.history is None
        places = helpful_features(sample(blocks[0]), sample(blocks[1]), width, may_keep_none, seed)
        names = list(tried)
        return {names[at]: tried[names[at]] for at in places - width}

    def _columns(
        self, values: dict[str, NDArray[Any]], categories: dict[str, Texts], rows: Indexes
    ) -> tuple[Column, ...]:
        """Learn from these rows how each feature becomes inputs."""
        patterns: set[bytes] = set()
        columns = []
        for name, whole in values.items():
            column, learnt = Column(name), whole[rows]
            missing = is_missing(learnt)
            if name in categories:
                column = _category(name, categories[name][rows])
            if missing.all() or (name not in categories and not missing.any()):
                # It can still be null later, for example if a transaction lacks an entity.
                fill = 0.0 if missing.all() else float(np.quantile(learnt, 0.5, method="lower"))
                columns.append(replace(column, optional=True, fill=fill))
            elif name in self.own:
                columns.append(as_optional(column, learnt, missing, patterns))
            else:
                # Trees can tell a number below all others from the rest, without another input.
                share, fill = round(float(missing.mean()), 6), float(np.nanmin(learnt)) - 1
                columns.append(replace(column, optional=True, missing_share=share, fill=fill))
        return tuple(columns)


def _median_pause(seconds: NDArray[np.float64]) -> float:
    """An entity that is new or missing counts as one that never came back."""
    return float(np.quantile(np.nan_to_num(seconds, nan=math.inf), 0.5, method="higher"))


def _category(name: str, texts: Texts) -> Column:
    if not (categories := common_categories(texts)):
        raise FraudstreamError(
            f"the feature '{name}' is text with too many different values to learn from: "
            "compare it with another value, or count its values with window_distinct"
        )
    return Column(name, "category", categories=categories)


def _kinds_read(
    kinds: dict[str, FieldKind], expressions: Collection[Expression]
) -> dict[str, FieldKind]:
    read = {path[0] for each in expressions for path, _ in each.columns}
    return {name: kinds[name] for name in sorted(kinds) if name in read}


def _with_inputs(own: Inputs, schema: Schema, values: dict[str, NDArray[Any]]) -> Inputs:
    inputs, to_inputs = np.pad(own, ((0, 0), (0, len(schema.inputs)))), DerivedInputs(schema)
    for start in range(0, len(inputs), ROWS_AT_ONCE):
        part = slice(start, start + ROWS_AT_ONCE)
        found = np.array([each[part] for each in values.values()], "f8")
        inputs[part, own.shape[1] :] = to_inputs(found)
    return inputs
