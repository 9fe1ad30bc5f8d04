"""The one pipeline: features, scores, decisions and reasons for a batch of transactions.

The stream, `predict`, `evaluate`, `loadtest` and the Python API all run it. It knows nothing of
Kafka, files or terminals.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch, Floats, Indexes
from fraudstream.batch.faults import Fault
from fraudstream.batch.validation import ValueKind
from fraudstream.features.inputs import Inputs, to_inputs
from fraudstream.features.spec import WindowSpec
from fraudstream.messages.alert import Reason, Value
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.decisions import Decisions, decide, while_filling
from fraudstream.pipeline.display import shown, shown_number, shown_text
from fraudstream.pipeline.reasons import Explainer
from fraudstream.pipeline.rules.results import raises_alert

if TYPE_CHECKING:
    from fraudstream.features.derived import DerivedFeatures
    from fraudstream.features.plan import WindowPlan
    from fraudstream.features.store import FeatureStore
    from fraudstream.features.values import WindowValues
    from fraudstream.pipeline.rules.file import RulesFile
    from fraudstream.pipeline.rules.rule_set import RuleSet

NO_SCORE = Fault("no-score", "the values are so extreme that the model gives no finite score")


class Scored(NamedTuple):
    inputs: Inputs
    scores: Floats
    derived: Floats | None


@dataclass(frozen=True)
class BatchResult:
    """Has a row for each transaction of the batch. A row without a score has NaN, and no alert."""

    batch: Batch
    inputs: Inputs
    scores: Floats
    decisions: Decisions
    windows: "WindowValues | None" = None
    derived: Floats | None = None
    """The values of the derived features, as `[feature, row]`."""

    @property
    def repeats(self) -> NDArray[np.bool_]:
        """The rows that repeat an earlier transaction. They have a score, and never alert."""
        return self.windows.repeats if self.windows else np.zeros(len(self.batch), np.bool_)

    @property
    def incomplete(self) -> NDArray[np.bool_]:
        """The rows whose windows were not yet full."""
        return self.windows.incomplete if self.windows else np.zeros(len(self.batch), np.bool_)

    @property
    def alerts(self) -> NDArray[np.bool_]:
        return self.decisions.alerts

    @property
    def unscored(self) -> Indexes:
        return np.flatnonzero(np.isnan(self.scores))

    def __getitem__(self, rows: Indexes) -> "BatchResult":
        return BatchResult(
            self.batch[rows],
            self.inputs[rows],
            self.scores[rows],
            self.decisions[rows],
            self.windows and self.windows[rows],
            None if self.derived is None else self.derived[:, rows],
        )


@dataclass(frozen=True)
class Explanation:
    """A transaction's values as people may see them, and the ones that raised its score most."""

    values: dict[str, Value]
    reasons: list[Reason]


class Pipeline:
    def __init__(self, model: OnnxModel, rules: "RulesFile | None" = None) -> None:
        """Raises `FraudstreamError` if a feature cannot be computed, or a rule is wrong."""
        self.model, card = model, model.card
        self._explainer = Explainer(model)
        self._features: DerivedFeatures | None = None
        if card.derived or card.history:
            # Expressions need pyarrow, which is slow to import.
            from fraudstream.features.derived import DerivedInputs, features_of

            self._features, self._to_inputs = features_of(card), DerivedInputs(card.derived_schema)
        self.model_plan = self._features.plan if self._features and card.history else None
        """The windows of the model alone."""
        self.window_plan: WindowPlan | None = self.model_plan
        """What a feature store must compute for `run`, or `None` if it needs no store."""
        self.rules: RuleSet | None = None
        if rules is not None:
            from fraudstream.pipeline.rules import rule_set

            self.rules = rule_set.RuleSet(rules, card)
            self.window_plan = self.rules.added_to(self.window_plan)

    @property
    def rule_fields(self) -> dict[str, ValueKind]:
        """The fields that a batch needs besides the model's own. Any value may be missing."""
        return self.rules.fields if self.rules else {}

    def new_store(self, keep: float = 0.0) -> "FeatureStore":
        """An empty store, for a pipeline that has a `window_plan`."""
        from fraudstream.features.store import FeatureStore

        assert self.window_plan is not None
        return FeatureStore(self.window_plan, keep)

    def run(self, batch: Batch, windows: "WindowValues | None" = None) -> BatchResult:
        """Score a batch and decide on it. With a `window_plan`, it needs the batch's `windows`."""
        return self.decide(batch, self.score(batch, windows), windows)

    def score(self, batch: Batch, windows: "WindowValues | None") -> Scored:
        """The first half of `run`. Pipelines that have the same model can share its result."""
        derived, derived_inputs = None, None
        if self._features:
            derived = self._features.values(batch, windows)
            derived_inputs = self._to_inputs(derived)
        inputs = to_inputs(self.model.card.features, batch, derived_inputs)
        return Scored(inputs, self.model.score(inputs), derived)

    def decide(self, batch: Batch, scored: Scored, windows: "WindowValues | None") -> BatchResult:
        card, (inputs, scores, derived) = self.model.card, scored
        amounts = None if card.review_cost is None else batch.amounts
        decisions = decide(scores, amounts, card.threshold, card.review_cost)
        if windows:
            decisions = replace(decisions, alerts=decisions.alerts & ~windows.repeats)
            # Models of format 1 keep the alerts that they gave in version 0.1.0.
            if isinstance(card.history, WindowSpec) and windows.incomplete.any():
                filled = 1 - windows.lacking / max(card.history.warm_up, 1.0)
                decisions = while_filling(decisions, scores, filled)
        if self.rules:
            results = self.rules.apply(batch, scores, decisions.alerts, windows)
            alerts = raises_alert(results.actions)
            held_back = decisions.held_back & ~alerts
            decisions = Decisions(decisions.thresholds, alerts, held_back, results)
        return BatchResult(batch, inputs, scores, decisions, windows, derived)

    def explain(self, result: BatchResult) -> list[Explanation]:
        """Explain every row. That costs many scores a row, so select the alerts first."""
        values = self.evidence(result)
        return list(map(Explanation, values, self._explainer.reasons(result.inputs, values)))

    def evidence(self, result: BatchResult) -> list[dict[str, Value]]:
        """The rows as people are shown them: their own columns, then their derived features."""
        schema, batch = self.model.card.features, result.batch
        own = shown(schema, batch) if schema.columns else [{}] * len(batch)
        if result.derived is None:
            return own
        return [
            row | {name: _shown(value) for name, value in more.items()}
            for row, more in zip(own, self._to_inputs.named(result.derived), strict=True)
        ]


def _shown(value: float | str | None) -> Value:
    if value is None:
        return None
    return shown_text(value) if isinstance(value, str) else shown_number(value)
