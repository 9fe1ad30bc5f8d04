"""The models that can be trained. A new one is a module with a `fit`, and a line in `MODELS`."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fraudstream.errors import UsageError

if TYPE_CHECKING:  # the command line lists MODELS without loading any of these
    import numpy as np
    import onnx
    from numpy.typing import NDArray

    from fraudstream.model.card import Candidate
    from fraudstream_trainer.data.dataset import Dataset

MODELS = {
    "champion": "fraudstream_trainer.models.champion",
    "ann": "fraudstream_trainer.models.ann",
    "ann-undersampled": "fraudstream_trainer.models.ann_undersampled",
    "mlp": "fraudstream_trainer.models.mlp",
    "tree": "fraudstream_trainer.models.tree",
    "knn": "fraudstream_trainer.models.knn",
    "svm": "fraudstream_trainer.models.svm",
    "resnet": "fraudstream_trainer.models.resnet",
    "gaussian": "fraudstream_trainer.models.gaussian",
    "cnn": "fraudstream_trainer.models.cnn",
    "logistic": "fraudstream_trainer.models.logistic",
    "lightgbm": "fraudstream_trainer.models.lightgbm",
}
USES_TIME_INPUT = {"gaussian"}
"""These get the time column, where there is one, as their last input."""
DEFAULT_MODEL = "champion"

Progress = Callable[[float | None, str], None]
"""Takes the fraction done, if it is known, and a few words."""


@dataclass(frozen=True)
class TrainingContext:
    """All that a model may see. The test block is not in it."""

    training: "Dataset"
    validation: "Dataset"
    seed: int
    progress: Progress
    gap: "Dataset | None" = None
    """The rows between training and validation, which only a refit may learn from."""


@dataclass(frozen=True)
class LayerInfo:
    """One box of a net's diagram. `sources` are the names of the layers that feed it."""

    name: str
    description: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class FittedModel:
    """A model before calibration, as ONNX and in its own library.

    Both take raw float32 `[batch, k]`, and give a number a row that rises with the log-odds.
    """

    graph: "onnx.ModelProto"
    native_logits: "Callable[[NDArray[np.float32]], NDArray[np.float64]]"
    notes: tuple[str, ...] = ()
    """For the card: what a user would not assume, such as that only a sample was learnt."""
    epochs: dict[str, list[float]] = field(default_factory=dict)
    """A net's `loss`, `val_loss`, `accuracy` and `val_accuracy`, by epoch."""
    layers: tuple[LayerInfo, ...] = ()
    candidates: "tuple[Candidate, ...]" = ()
    """The models that were tried, if this one was chosen among several."""
    gains: "NDArray[np.float64] | None" = None
    """For a model with boosted trees: how much each input lowered their loss."""
    refit: "Callable[[], FittedModel] | None" = None
    """Learns again, from the validation rows too, with logits on the same scale. The result is
    shipped, under the calibration and the threshold that this one got."""


def require_known(name: str, option: str) -> None:
    if name not in MODELS:
        raise UsageError(f"{option} names no model '{name}': choose from {', '.join(MODELS)}")


def fit(name: str, context: TrainingContext) -> FittedModel:
    fitted: FittedModel = importlib.import_module(MODELS[name]).fit(context)
    return fitted
