"""How each source splits the ULB data, and where it cuts the scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.samples import without_duplicates
from fraudstream_trainer.evaluation.metrics import f_score
from fraudstream_trainer.models.gaussian import Density

PUBLISHED_STATE = 111
SPARE_ROWS = 50_000
ALPHAS = np.arange(1, 51) / 1000

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Trial:
    """`spare` holds genuine rows that a balanced sample left out, to count false alerts on."""

    training: Dataset
    validation: Dataset
    test: Dataset
    final_test: Dataset | None = None
    spare: Dataset | None = None


Protocol = Callable[[Dataset, int], Trial]


def all_rows(dataset: Dataset, seed: int) -> Trial:
    """20% test, then 20% validation. The source fixes the split; the seed moves only the net."""
    rest, test = _hold_out(np.arange(len(dataset)), 0.2, PUBLISHED_STATE)
    training, validation = _hold_out(rest, 0.2, PUBLISHED_STATE)
    return Trial(dataset.take(training), dataset.take(validation), dataset.take(test))


def balanced_with_final_test(dataset: Dataset, seed: int) -> Trial:
    sample, spare = _balanced_and_spare(dataset, seed)
    rest, final_test = _hold_out(sample, 0.1, PUBLISHED_STATE)
    rest, test = _hold_out(rest, 0.1, PUBLISHED_STATE)
    training, validation = _hold_out(rest, 0.2, PUBLISHED_STATE)
    return Trial(*map(dataset.take, (training, validation, test, final_test, spare)))


def balanced_80_20(dataset: Dataset, seed: int) -> Trial:
    """A fifth of the 80% chooses the epoch."""
    sample, spare = _balanced_and_spare(dataset, seed)
    rest, test = _hold_out(sample, 0.2, seed)
    training, validation = _hold_out(rest, 0.2, seed)
    return Trial(*map(dataset.take, (training, validation, test)), spare=dataset.take(spare))


def distinct_80_20(dataset: Dataset, seed: int) -> Trial:
    """These models choose nothing on validation rows, so they are shown their training rows."""
    distinct = without_duplicates(dataset)
    training, test = map(distinct.take, _hold_out(np.arange(len(distinct)), 0.2, seed))
    return Trial(training, training, test)


def genuine_training(dataset: Dataset, seed: int) -> Trial:
    """Genuine rows 80/10/10; frauds 50/50 over validation and test. The hour is an input."""
    training, rest = _hold_out(np.flatnonzero(~dataset.labels), 0.2, seed)
    genuine = _hold_out(rest, 0.5, seed)
    frauds = _hold_out(np.flatnonzero(dataset.labels), 0.5, seed)
    validation, test = map(np.concatenate, zip(genuine, frauds, strict=True))
    return Trial(*map(dataset.with_time_as_input().take, (training, validation, test)))


def swept_alpha(trial: Trial) -> tuple[float, float]:
    """The alpha of best validation F2, and the score at which the density is alpha ** features."""
    density, labels = Density.of(trial.training), trial.validation.labels
    spreads = density.normals.spread
    log_peak = -np.log(np.sqrt(2 * np.pi) * spreads).sum()
    limits = 2 * (log_peak - len(spreads) * np.log(ALPHAS))
    alerts = density.squared_z(trial.validation.inputs)[:, None] > limits
    caught, false_alerts = (
        alerts[rows].sum(axis=0, dtype=np.float64) for rows in (labels, ~labels)
    )
    best = np.argmax(f_score(2, caught, false_alerts, trial.validation.frauds))
    return float(ALPHAS[best]), float(np.log1p(limits[best]))


def _hold_out(rows: Rows, fraction: float, state: int) -> tuple[Rows, Rows]:
    kept, held_out = train_test_split(rows, test_size=fraction, random_state=state)
    return kept, held_out


def _balanced_and_spare(dataset: Dataset, seed: int) -> tuple[Rows, Rows]:
    frauds = np.flatnonzero(dataset.labels)
    genuine = np.random.default_rng(seed).permutation(np.flatnonzero(~dataset.labels))
    return np.concatenate([frauds, genuine[: len(frauds)]]), genuine[len(frauds) :][:SPARE_ROWS]
