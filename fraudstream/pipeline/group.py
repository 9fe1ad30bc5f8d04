"""Runs several pipelines on the same batches, so that what they share is computed once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fraudstream.batch.batch import Batch
from fraudstream.batch.names import fold
from fraudstream.model.card import ModelCard
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.pipeline import BatchResult, Pipeline, Scored

if TYPE_CHECKING:
    from fraudstream.features.store import FeatureStore
    from fraudstream.features.values import WindowValues
    from fraudstream.pipeline.rules.rule_set import RuleSet

OwnWindows = Sequence["WindowValues | None"]
"""The windows of a batch, for each pipeline of a group."""


@dataclass(frozen=True)
class PipelineGroup:
    """Pipelines that can share one reading of a table and one feature store."""

    pipelines: list[Pipeline]

    @property
    def cards(self) -> list[ModelCard]:
        return [pipeline.model.card for pipeline in self.pipelines]

    @property
    def rule_sets(self) -> list["RuleSet"]:
        return [pipeline.rules for pipeline in self.pipelines if pipeline.rules]

    @property
    def needs_store(self) -> bool:
        return any(pipeline.window_plan for pipeline in self.pipelines)

    def new_store(self) -> "FeatureStore":
        """A store with the windows of all pipelines."""
        from fraudstream.features.store import FeatureStore

        plans = [plan for pipeline in self.pipelines if (plan := pipeline.window_plan)]
        return FeatureStore(
            replace(
                plans[0],
                definitions=tuple(dict.fromkeys(each for p in plans for each in p.definitions)),
                slots={name: slot for plan in plans for name, slot in plan.slots.items()},
                computed={name: slot for plan in plans for name, slot in plan.computed.items()},
                of_rules=tuple(dict.fromkeys(each for plan in plans for each in plan.of_rules)),
            )
        )

    def own_windows(
        self, batch: Batch, windows: "WindowValues", store: "FeatureStore"
    ) -> OwnWindows:
        """The values that were just read, with the rows that each model finds incomplete."""
        assert batch.times is not None
        return [
            replace(windows, lacking=store.lacking(batch.times, plan=plan)) if plan else None
            for plan in (pipeline.window_plan for pipeline in self.pipelines)
        ]

    def run(self, batch: Batch, windows: OwnWindows) -> list[BatchResult]:
        """Each model scores the batch once."""
        results = []
        scored: dict[OnnxModel, Scored] = {}
        for pipeline, own in zip(self.pipelines, windows, strict=True):
            if pipeline.model not in scored:
                scored[pipeline.model] = pipeline.score(batch, own)
            results.append(pipeline.decide(batch, scored[pipeline.model], own))
        return results


def group_pipelines(pipelines: Iterable[Pipeline]) -> list[PipelineGroup]:
    """Pipelines that would read a table in different ways go into different groups."""
    groups: list[list[Pipeline]] = []
    for pipeline in pipelines:
        fitting = (each for each in groups if all(_read_alike(pipeline, other) for other in each))
        if (group := next(fitting, None)) is None:
            groups.append(group := [])
        group.append(pipeline)
    return list(map(PipelineGroup, groups))


def _read_alike(first: Pipeline, second: Pipeline) -> bool:
    ours, theirs = _fields(first), _fields(second)
    return _settings(first) == _settings(second) and all(
        ours[name] == theirs[name] for name in ours.keys() & theirs.keys()
    )


def _settings(pipeline: Pipeline) -> object:
    """A store holds the lookup tables of one model, because all models name theirs alike."""
    card, plan = pipeline.model.card, pipeline.window_plan
    label_delay = card.history and card.history.label_delay
    tables = plan.tables if plan and plan.computed else None
    return replace(card.roles, drop=()), card.fields.clock, label_delay, tables


def _fields(pipeline: Pipeline) -> dict[str, object]:
    columns = pipeline.model.card.fields.columns
    of_model: dict[str, object] = {
        fold(c.name): (c.name, c.value_kind, c.optional) for c in columns
    }
    return of_model | {fold(name): (name, kind) for name, kind in pipeline.rule_fields.items()}
