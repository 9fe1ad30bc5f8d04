"""The model card: what a model file says about itself, as JSON in its ONNX metadata."""

from functools import lru_cache
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.features.history.spec import HistorySpec

FORMAT_VERSION = 1

Probability = Annotated[float, Field(ge=0, le=1)]
Figures = dict[str, int | float | None]
"""Quality figures by name. One that the rows do not define is `None`."""

_plain_schema = lru_cache(maxsize=8)(Schema.of)


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True
    )


class Distribution(_Section):
    """A histogram: `shares[i]` of the values lay above `edges[i - 1]` and up to `edges[i]`."""

    median: float
    edges: tuple[float, ...]
    shares: tuple[Probability, ...]

    @model_validator(mode="after")
    def _has_a_share_for_each_bin(self) -> Self:
        if len(self.shares) != len(self.edges) + 1:
            raise ValueError("there must be one share more than there are edges")
        return self


class Reference(_Section):
    """What the inputs looked like in training, and the scores on the validation rows."""

    inputs: dict[str, Distribution]
    score: Distribution


class Training(_Section):
    """How the model was made. `rows` and `frauds` count all that it learnt from."""

    seed: int
    notes: tuple[str, ...] = ()
    split: str
    rows: int
    frauds: int
    last_time: float | None
    """Rows after this time are new to the model, even if they repeat an earlier row's inputs."""


class ModelCard(_Section):
    format_version: int = FORMAT_VERSION
    name: str
    version: str
    """A hash of the whole file."""
    inputs: tuple[str, ...] = Field(min_length=1)
    """The graph's float32 inputs, in order."""
    stored_schema: Schema | None = Field(default=None, alias="schema")
    """`None` where the inputs are the columns themselves, all required numbers."""
    history: HistorySpec | None = None
    """If set, its features are the last inputs."""
    roles: Roles
    threshold: Probability
    """A score at or above it raises an alert. With a `review_cost` it decides nothing, and only
    shows what the median validation amount is held to."""
    threshold_policy: str
    review_cost: Annotated[float, Field(gt=0)] | None = None
    """If set, a transaction alerts when its score times its amount exceeds this."""
    training: Training
    metrics: dict[str, Figures]
    """By block of rows: `validation`, and `test` if one was held out."""
    reference: Reference

    @property
    def features(self) -> Schema:
        """The raw columns that the inputs are made of."""
        if self.stored_schema is None:
            return _plain_schema(self.inputs[: len(self.inputs) - len(self._history_inputs)])
        return self.stored_schema

    @property
    def input_widths(self) -> dict[str, int]:
        """How many inputs each column and each feature of history has, in their order."""
        own = {column.name: len(column.inputs) for column in self.features.columns}
        return own | dict.fromkeys(self._history_inputs, 1)

    @property
    def history_needed(self) -> str | None:
        """Models that agree in this can go on from each other's state."""
        if self.history is None:
            return None
        spec = self.history.model_dump_json(exclude={"label_delay"})
        return f"{spec} by {self.roles.time}"

    @property
    def _history_inputs(self) -> tuple[str, ...]:
        return () if self.history is None else self.history.names

    @model_validator(mode="after")
    def _makes_its_inputs_of_its_columns(self) -> Self:
        schema = self.features
        names = (*schema.names, *self._history_inputs)
        if schema.inputs + self._history_inputs != self.inputs or len(set(names)) != len(names):
            raise ValueError("the schema must name each column once, and give the inputs")
        return self

    @model_validator(mode="after")
    def _has_the_roles_of_its_history(self) -> Self:
        spec, roles = self.history, self.roles
        if spec and not (
            roles.time and (spec.entities, spec.amount) == (roles.entities, roles.amount)
        ):
            raise ValueError("history needs a time, and the entities and the amount of the roles")
        return self

    @model_validator(mode="after")
    def _describes_each_input_once(self) -> Self:
        if sorted(self.inputs) != sorted(self.reference.inputs):
            raise ValueError("each input must be named once, and have a reference distribution")
        return self

    @model_validator(mode="after")
    def _has_an_amount_to_weigh(self) -> Self:
        if self.review_cost is not None and self.roles.amount not in self.inputs:
            raise ValueError("a review cost needs the amount among the inputs")
        return self
