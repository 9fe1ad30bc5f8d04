"""The model card: what a model file says about itself, as JSON in its ONNX metadata."""

from functools import lru_cache
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from fraudstream.batch.roles import Roles
from fraudstream.batch.schema import Schema
from fraudstream.features.spec import DerivedSpec, HistorySpec, WindowSpec

FORMAT_VERSION = 2
"""Format 2 adds derived features. A model without them is still written in format 1."""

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


class Candidate(_Section):
    """One of the models that training tried, and how it did on the validation rows."""

    name: str
    average_precision: Probability
    log_loss: float
    chosen: bool


class Training(_Section):
    """How the model was made. `rows` and `frauds` count all that it learnt from."""

    seed: int
    notes: tuple[str, ...] = ()
    split: str
    rows: int
    frauds: int
    last_time: float | None
    """Rows after this time are new to the model, even if they repeat an earlier row's inputs."""
    candidates: tuple[Candidate, ...] = ()
    importances: dict[str, Probability] = {}
    """Each column's and feature's share of the trees' gain, largest first. Not all models say."""
    shortcoming: str | None = None
    """Why the model should not be used, if training found a reason."""


class BlockSummary(_Section):
    """What helps to judge the quality figures of one block of rows."""

    first_time: float | None
    last_time: float | None
    intervals: dict[str, tuple[float, float]]
    """95% bootstrap intervals, by the figure's name."""
    average_precision_of_amount: float | None
    """The baseline that ranks the rows by their amount alone."""
    alerts_per_day: float | None
    cards_per_day: float | None
    """A card with several alerts on one day counts once."""


class ModelCard(_Section):
    format_version: int = 1
    name: str
    version: str
    """A hash of the whole file."""
    inputs: tuple[str, ...] = Field(min_length=1)
    """The graph's float32 inputs, in order."""
    stored_schema: Schema | None = Field(default=None, alias="schema")
    """`None` where the inputs are the columns themselves, all required numbers."""
    derived: DerivedSpec | None = None
    """If set, its features are the last inputs."""
    history: HistorySpec | WindowSpec | None = Field(default=None, discriminator="format_version")
    """In format 1, this defines the derived features too."""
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
    blocks: dict[str, BlockSummary] = {}
    """For the same blocks as `metrics`. Release 0.1.0 did not store these."""
    reference: Reference

    @property
    def features(self) -> Schema:
        """The raw columns that the inputs are made of."""
        if self.stored_schema is None:
            return _plain_schema(self.inputs[: len(self.inputs) - len(self.derived_schema.inputs)])
        return self.stored_schema

    @property
    def fields(self) -> Schema:
        """The raw columns to read: those of `features`, and those that only expressions read."""
        own = self.features
        return Schema(own.columns + self.derived.fields, own.clock) if self.derived else own

    @property
    def derived_schema(self) -> Schema:
        """How the derived features become the last inputs."""
        if isinstance(self.history, HistorySpec):
            return _plain_schema(self.history.names)
        return Schema(self.derived.columns if self.derived else ())

    @property
    def input_schema(self) -> Schema:
        """The raw columns and then the derived features, which together give all inputs."""
        return Schema(self.features.columns + self.derived_schema.columns)

    @property
    def input_widths(self) -> dict[str, int]:
        """How many inputs each column and each derived feature has, in their order."""
        return {column.name: len(column.inputs) for column in self.input_schema.columns}

    @model_validator(mode="after")
    def _makes_its_inputs_of_its_columns(self) -> Self:
        schema = self.input_schema
        if schema.inputs != self.inputs or len(set(schema.names)) != len(schema.names):
            raise ValueError("the schema must name each column once, and give the inputs")
        return self

    @model_validator(mode="after")
    def _has_the_roles_of_its_history(self) -> Self:
        spec, roles = self.history, self.roles
        amount = spec.amount if isinstance(spec, HistorySpec) else roles.amount
        if spec and not (roles.time and (spec.entities, amount) == (roles.entities, roles.amount)):
            raise ValueError("history needs a time, and the entities and the amount of the roles")
        if spec and isinstance(spec, WindowSpec) != bool(self.derived):
            raise ValueError("the history and the derived features must be of the same format")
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
