"""The options of a training run, and its first step: reading and splitting the table."""

import logging
from dataclasses import dataclass, field

from fraudstream.errors import UsageError
from fraudstream.reports.descriptions import history_in_words, schema_fields
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.options import DataOptions
from fraudstream_trainer.data.splits import Split, split_dataset
from fraudstream_trainer.evaluation.thresholds import Policy, best_f2, require_applicable
from fraudstream_trainer.models import Progress

log = logging.getLogger("fraudstream.training")


@dataclass(frozen=True)
class TrainingOptions:
    seed: int = 0
    test_fraction: float = 0.2
    split: str | None = None
    """`None` splits by time if the table has times, and stratified otherwise."""
    policy: Policy = best_f2
    data: DataOptions = field(default_factory=DataOptions)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed is {self.seed}: give a number from 0 to {2**32 - 1}")
        if self.split not in (None, "time", "stratified"):
            raise UsageError(f"--split is '{self.split}': choose time or stratified")


def prepare_split(
    source: Source, options: TrainingOptions, progress: Progress = lambda fraction, detail: None
) -> Split:
    """Read and split the table, and log what was decided about its columns and rows."""
    dataset = read_dataset(source, progress, options.data)
    progress(None, "deriving features")
    split = split_dataset(dataset, options.test_fraction, options.seed, options.split)
    _log_decisions(split)
    if dataset.times is None and options.split is None:
        log.warning(
            "There is no time column, so the split is stratified at random. This can make a model "
            "look better than it is. If %s has a time column, name it with --time "
            "(time= in Python).",
            dataset.name,
        )
    require_applicable(options.policy, split)
    return split


def _log_decisions(split: Split) -> None:
    training = split.training
    if not training.is_ulb or training.schema is not None:
        for title, columns in schema_fields(training.features).items():
            log.info("Using %s: %s.", title, columns)
    if training.derived is not None:
        log.info("Using derived features: %s.", ", ".join(training.derived.expressions))
    if training.spec is not None:
        log.info("Using history: %s.", history_in_words(training.spec))
        if not training.has_calendar_time:
            log.info(
                "Column %s holds no dates, so history reads it as seconds.", training.roles.time
            )
    for reason in dict.fromkeys(training.unused.values()):
        names = ", ".join(name for name, why in training.unused.items() if why == reason)
        log.info("Left out %s: %s.", names, reason)
    for note in split.notes:
        log.info("%s", note)
