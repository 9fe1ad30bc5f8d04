"""Compares models and rules from a Python program."""

from collections.abc import Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Unpack

from fraudstream.errors import UsageError
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.rules.file import load_rules
from fraudstream.pipeline.rules.rule_set import RuleSet
from fraudstream_trainer.api.keywords import (
    Data,
    FilePath,
    Moment,
    TableKeywords,
    errors_with_keywords,
    open_source,
    time_range,
)
from fraudstream_trainer.api.model import Model, columns_read
from fraudstream_trainer.evaluation.evaluate import run_backtest
from fraudstream_trainer.evaluation.results import Backtest
from fraudstream_trainer.evaluation.setups import pair_up


@errors_with_keywords()
def backtest(
    data: Data,
    models: Model | FilePath | Sequence[Model | FilePath],
    *,
    rules: FilePath | Sequence[FilePath | None] | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    history: Data | None = None,
    threshold: float | None = None,
    metric: str = "f2",
    **table: Unpack[TableKeywords],
) -> Backtest:
    """Judge several models or rules files on the same rows, as `fraudstream evaluate` does.

    Args:
        data: A DataFrame, or the path of a file or a folder.
        models: One model or several, each as a `Model` or a path. The first is the baseline.
        rules: One rules file for all models, or several. `None` among them means no rules.
        start: The first time to measure. The rows before it only fill the windows.
        end: The last day to measure, or the time at which to stop.
        history: Earlier transactions, which fill the windows and are not scored.
        threshold: Alert at this score, in place of each model's own threshold.
        metric: The figure that decides `is_better`: `f2`, `f1`, `precision`, `recall`,
            `average_precision` or `amount_caught`.

    Raises:
        FraudstreamError: The data cannot be read, or has no row that is fair to all set-ups.
    """

    def named(model: Model | FilePath) -> tuple[str, OnnxModel]:
        if isinstance(model, Model):
            return f"{model.card.name} {model.card.version}", model._with_threshold(threshold)
        return str(model), OnnxModel.load(Path(model).expanduser(), threshold)

    models = [models] if isinstance(models, Model | str | PathLike) else models
    if not models:
        raise UsageError("`models` is empty: give at least one model")
    paths = [rules] if rules is None or isinstance(rules, str | PathLike) else rules
    files = [None if path is None else load_rules(Path(path).expanduser()) for path in paths]
    loaded = {model: named(model) for model in dict.fromkeys(models)}
    setups = pair_up([loaded[model] for model in models], files)
    needed = [name for setup in setups for name in columns_read(setup.model.card)]
    needed += [name for s in setups if s.rules for name in RuleSet(s.rules, s.model.card).fields]
    with (
        open_source(data, table, needed) as source,
        nullcontext() if history is None else open_source(history, table, needed) as earlier,
    ):
        period = time_range(start, end)
        return run_backtest(setups, source, history=earlier, period=period, metric=metric)
