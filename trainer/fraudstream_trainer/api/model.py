"""A model in a Python program. Nothing here imports a training library."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from fraudstream.files import whole_file
from fraudstream.model.card import ModelCard
from fraudstream.model.file import read_model, shipped_model
from fraudstream.model.scoring import OnnxModel
from fraudstream.pipeline.prediction import predictions
from fraudstream.pipeline.rules.file import RulesFile, load_rules
from fraudstream.pipeline.rules.rule_set import RuleSet
from fraudstream.reports.descriptions import Fields, card_fields
from fraudstream.reports.notebook import Displayable
from fraudstream.tables import Source
from fraudstream_trainer.api.keywords import (
    Columns,
    Data,
    FilePath,
    Moment,
    TableKeywords,
    errors_with_keywords,
    names,
    open_source,
    time_range,
)
from fraudstream_trainer.evaluation.evaluate import evaluate_model
from fraudstream_trainer.evaluation.results import Evaluation


class Model(Displayable):
    """A trained model. Get one from `fraudstream.train` or `fraudstream.load`.

    The model remembers the roles of the columns that it was trained on. If your data names them
    differently, give `predict` or `evaluate` the keywords of `fraudstream.train` for reading a
    table: `label`, `time`, `amount`, `id`, `entities`, `drop`, `mapping`, `encoding`, `sheet`,
    `dates` and `skip_bad_rows`.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self._content, self._name = content, name
        self._model = OnnxModel(content, name)

    @property
    def card(self) -> ModelCard:
        """The model card: the model's inputs, its threshold and its quality figures."""
        return self._model.card

    @errors_with_keywords()
    def predict(
        self,
        data: Data,
        *,
        threshold: float | None = None,
        keep: Columns = (),
        reasons: bool = False,
        all_reasons: bool = False,
        rules: FilePath | None = None,
        history: Data | None = None,
        **table: Unpack[TableKeywords],
    ) -> pd.DataFrame:
        """Score each transaction, as `fraudstream predict` does.

        Args:
            data: A DataFrame, or the path of a file or a folder.
            threshold: Alert at this score, in place of the model's own threshold.
            keep: Columns to copy to the result.
            reasons: Add a column that names the inputs that raised each alert's score.
            all_reasons: Fill that column for the transactions that do not alert too.
            rules: A rules file. The result gains the columns `action` and `rules`.
            history: Earlier transactions, which fill the model's windows and are not scored.

        Returns:
            The columns `id`, `score` (the probability of fraud) and `alert` (1 or 0). The rows
            have the order and the index of `data`. A file's rows are numbered from 0. Rows that
            `skip_bad_rows` or the mapping skips are absent.

        Raises:
            FraudstreamError: A column is missing, or a value cannot be read.
        """
        model, kept = self._with_threshold(threshold), names(keep)
        rules_file, fields = self._load_rules(rules)
        with (
            self._open(data, table, kept + fields) as source,
            self._open_history(history, table, fields) as earlier,
        ):
            parts = list(
                predictions(
                    model,
                    source,
                    keep=kept,
                    reasons=reasons,
                    all_reasons=all_reasons,
                    history=earlier,
                    rules=rules_file,
                )
            )
        scores = pa.concat_tables(part.columns for part in parts).to_pandas()
        rows = np.concatenate([part.row_numbers for part in parts]) - 1
        if not isinstance(data, pd.DataFrame):
            return scores.set_axis(rows)
        return scores.set_axis(data.index if len(rows) == len(data) else data.index[rows])

    @errors_with_keywords()
    def evaluate(
        self,
        data: Data,
        *,
        threshold: float | None = None,
        rules: FilePath | None = None,
        history: Data | None = None,
        start: Moment | None = None,
        end: Moment | None = None,
        **table: Unpack[TableKeywords],
    ) -> Evaluation:
        """Measure quality and drift on labelled transactions, as `fraudstream evaluate` does.

        Rows that the model learnt from are left out, and so are rows whose windows are not yet
        full. With `label="none"`, only drift is measured.

        Args:
            data: A DataFrame, or the path of a file or a folder.
            threshold: Alert at this score, in place of the model's own threshold.
            rules: A rules file. The alerts are then those of the model and the rules together.
            history: Earlier transactions, which fill the model's windows and are not scored.
            start: The first time to measure. The rows before it only fill the windows.
            end: The last day to measure, or the time at which to stop.

        Raises:
            FraudstreamError: The data cannot be read, or the model learnt from all of its rows.
        """
        model, (rules_file, fields) = self._with_threshold(threshold), self._load_rules(rules)
        with (
            self._open(data, table, fields) as source,
            self._open_history(history, table, fields) as earlier,
        ):
            period = time_range(start, end)
            return evaluate_model(model, source, history=earlier, rules=rules_file, period=period)

    def save(self, path: FilePath) -> None:
        """Write the model as one ONNX file. An existing file is replaced in one step."""
        with whole_file(Path(path).expanduser()) as file:
            file.write(self._content)

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes, str]]:
        return Model, (self._content, self._name)

    def _fields(self) -> Fields:
        return card_fields(self.card)

    def _with_threshold(self, threshold: float | None) -> OnnxModel:
        return self._model if threshold is None else OnnxModel(self._content, self._name, threshold)

    def _load_rules(self, path: FilePath | None) -> tuple[RulesFile | None, tuple[str, ...]]:
        """The file, and the fields that its rules read besides the model's."""
        if path is None:
            return None, ()
        rules = load_rules(Path(path).expanduser())
        return rules, tuple(RuleSet(rules, self.card).fields)

    def _open_history(
        self, data: Data | None, table: TableKeywords, fields: tuple[str, ...]
    ) -> AbstractContextManager[Source | None]:
        return nullcontext() if data is None else self._open(data, table, fields)

    def _open(
        self, data: Data, table: TableKeywords, kept: tuple[str, ...] = ()
    ) -> AbstractContextManager[Source]:
        return open_source(data, table, [*columns_read(self.card), *kept])


def columns_read(card: ModelCard) -> list[str]:
    roles = card.roles
    with_roles = filter(None, (roles.label, roles.time, roles.amount, roles.id))
    return [*card.fields.names, *with_roles, *roles.entities]


def load(path: FilePath | None = None) -> Model:
    """Load a model file. Without a path, load the model that comes with fraudstream.

    Raises:
        FraudstreamError: The file is missing or damaged, or is not a fraudstream model.
    """
    file = shipped_model() if path is None else Path(path).expanduser()
    return Model(read_model(file), str(file))
