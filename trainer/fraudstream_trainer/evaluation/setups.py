"""What a backtest judges: a model, with or without a rules file."""

from collections.abc import Sequence
from dataclasses import dataclass

from fraudstream.errors import UsageError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.rules.file import RulesFile

MAX_SETUPS = 6


@dataclass(frozen=True)
class Setup:
    model: OnnxModel
    model_name: str
    rules: RulesFile | None = None

    @property
    def name(self) -> str:
        return f"{self.model_name} + {self.rules.toml.path}" if self.rules else self.model_name


def pair_up(
    models: Sequence[tuple[str, OnnxModel]], rules: Sequence[RulesFile | None]
) -> list[Setup]:
    """One model goes with every rules file, and one rules file with every model.

    Several of each are paired in their order.
    """
    rules, count = rules or [None], max(len(models), len(rules))
    if not {len(models), len(rules)} <= {1, count}:
        raise UsageError(
            f"{len(models)} models and {len(rules)} rules files cannot be paired: give one "
            "rules file for all models, or one for each model"
        )
    if count > MAX_SETUPS:
        raise UsageError(f"there are {count} set-ups: compare at most {MAX_SETUPS} at a time")
    named = (models[at % len(models)] for at in range(count))
    return [Setup(model, name, rules[at % len(rules)]) for at, (name, model) in enumerate(named)]
