"""What `evaluate` finds: an evaluation of each set-up, and the differences between them."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from fraudstream.files import whole_file
from fraudstream.model.card import Figures, ModelCard
from fraudstream.monitoring.drift import Drift
from fraudstream.reports.descriptions import (
    WORDING,
    Fields,
    drift_fields,
    figure_fields,
    model_fields,
)
from fraudstream.reports.notebook import Displayable
from fraudstream_trainer.data.early_reports import REPORTED_EARLY
from fraudstream_trainer.evaluation.decision_tables import RuleFigures, ThresholdFigures
from fraudstream_trainer.evaluation.paired import Difference
from fraudstream_trainer.evaluation.scored_rows import ScoredRows

HISTORY_ADVICE = "give the transactions before them with --history"


@dataclass(frozen=True, repr=False)
class Evaluation(Displayable):
    """How well a model did on a table, and how far the table has drifted from its training data.

    In a backtest, a row is left out of every evaluation if any set-up cannot be judged on it.
    """

    name: str
    card: ModelCard
    rows: int
    """The rows of the period, including those that are left out."""
    learnt_rows_left_out: int
    repeated_rows_left_out: int
    incomplete_rows_left_out: int
    """Rows whose windows were not yet full, because the table has too little before them."""
    unlabelled_rows_left_out: int
    """Rows whose label is not known yet. They count for the drift, but not for the figures."""
    early_reports_left_out: int
    """Labelled rows of a last period in which only frauds have had time to be reported."""
    figures: Figures
    """Quality figures by name, such as `precision`. It is empty if the table has no labels."""
    drift: Drift | None
    """`None` if there are too few rows to measure it."""
    rules_version: str | None
    """If it is set, the alerts are those of the model and these rules together."""
    rules: tuple[RuleFigures, ...]
    thresholds: tuple[ThresholdFigures, ...]

    def to_dict(self) -> dict[str, Any]:
        """The fields that `fraudstream evaluate --json` prints."""
        rules = {"rules_version": self.rules_version, "rules": list(map(asdict, self.rules))}
        return {
            "model": {"name": self.card.name, "version": self.card.version},
            "threshold": self.card.threshold,
            "review_cost": self.card.review_cost,
            "rows": self.rows,
            "learnt_rows_left_out": self.learnt_rows_left_out,
            "unlabelled_rows_left_out": self.unlabelled_rows_left_out,
            "early_reports_left_out": self.early_reports_left_out,
            "incomplete_rows_left_out": self.incomplete_rows_left_out,
            "repeated_rows_left_out": self.repeated_rows_left_out,
            **self.figures,
            "drift": msgspec.to_builtins(self.drift),
            "thresholds": list(map(asdict, self.thresholds)),
            **(rules if self.rules_version else {}),
        }

    def settings(self) -> Fields:
        rules: Fields = {"rules": f"version {self.rules_version}"} if self.rules_version else {}
        return model_fields(self.card) | rules

    def fields(self) -> Fields:
        quality = figure_fields(self.figures) if self.figures else {}
        return self.settings() | quality | drift_fields(self.drift)

    def _fields(self) -> Fields:
        return self.fields() | {"rows": " ".join(self.left_out())}

    def left_out(self, who: str = "the model") -> list[str]:
        """A sentence for each reason why rows do not count."""
        or_gap = " or which fall in a gap for its label delay" if self.card.history else ""
        reasons = {
            f"which {who} learnt from{or_gap}": self.learnt_rows_left_out,
            "which repeat an earlier transaction": self.repeated_rows_left_out,
            f"whose windows were not yet full: {HISTORY_ADVICE}": self.incomplete_rows_left_out,
            "which have no label yet": self.unlabelled_rows_left_out,
            REPORTED_EARLY: self.early_reports_left_out,
        }
        found = [f"Left out {n:,} of {self.rows:,} rows, {why}." for why, n in reasons.items() if n]
        if not self.learnt_rows_left_out and who == "the model":
            found.insert(0, f"The model learnt from none of these {self.rows:,} rows.")
        return found


@dataclass(frozen=True, repr=False)
class Backtest(Displayable):
    """Several set-ups, judged on the same rows. Each later one is compared with the first."""

    table_name: str
    evaluations: tuple[Evaluation, ...]
    differences: tuple[dict[str, Difference], ...]
    """For each set-up after the first, its differences from the first by the figure's name."""
    metric: str
    """The figure that decides which set-up is better."""
    resampled: str | None
    """What the intervals resample: `cards`, or `periods` if the table names no card."""
    judged: tuple[ScoredRows, ...] = field(compare=False)
    has_calendar: bool

    @property
    def is_better(self) -> bool:
        """Whether every later set-up beats the first, with a whole interval above zero."""
        verdicts = {each[self.metric].verdict for each in self.differences}
        return verdicts == {"better"}

    def to_dict(self) -> dict[str, Any]:
        """The fields that `fraudstream evaluate --json` prints."""
        if len(self.evaluations) == 1:
            return self.evaluations[0].to_dict()
        setups = [{"name": each.name, **each.to_dict()} for each in self.evaluations]
        for setup, found in zip(setups[1:], self.differences, strict=True):
            setup["differences"] = {
                name: asdict(each) | {"interval": list(each.interval), "verdict": each.verdict}
                for name, each in found.items()
            }
        return {
            "better": self.is_better,
            "metric": self.metric,
            "resampled": self.resampled,
            "setups": setups,
        }

    def report(self) -> str:
        """The HTML page that `fraudstream evaluate --report` writes."""
        from fraudstream_trainer.evaluation.report.backtest_page import backtest_page

        return backtest_page(self)

    def save_report(self, path: str | os.PathLike[str]) -> None:
        with whole_file(Path(path).expanduser()) as file:
            file.write(self.report().encode())

    def left_out(self) -> list[str]:
        versions = {each.card.version for each in self.evaluations}
        return self.evaluations[0].left_out("the model" if len(versions) == 1 else "a model")

    def verdicts(self) -> list[str]:
        """A sentence for each set-up after the first."""
        title, style = WORDING[self.metric]
        words = {"same": "no better", "not clear": "not clearly better or worse"}
        return [
            f"Set-up {number} is {words.get(found.verdict, found.verdict)} than set-up 1: "
            f"its {title} differs by {found.difference:+{style}} "
            f"(95% interval {found.interval[0]:+{style}} to {found.interval[1]:+{style}})."
            for number, found in enumerate((each[self.metric] for each in self.differences), 2)
        ]

    def _fields(self) -> Fields:
        if len(self.evaluations) == 1:
            return self.evaluations[0]._fields()
        names: Fields = {f"set-up {at}": each.name for at, each in enumerate(self.evaluations, 1)}
        figures = figure_fields(*(each.figures for each in self.evaluations))
        words = {"rows": " ".join(self.left_out()), "verdict": " ".join(self.verdicts())}
        return names | figures | {title: text for title, text in words.items() if text}
