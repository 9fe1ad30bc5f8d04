"""The options that say how to split the rows and how to choose the threshold."""

import functools
from pathlib import Path
from typing import Any

import click

from fraudstream_console.options.common import Command, column_names, label_delay_option

seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The same seed gives the same model.",
)
test_fraction_option = click.option(
    "--test-fraction",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    metavar="F",
    help="The share of the rows that is held out to test on; 0 for none.",
)
split_option = click.option(
    "--split",
    type=click.Choice(["time", "stratified"]),
    help="Test on the latest rows, or on a random draw.  [default: time, if there is a column]",
)


def data_options(command: Command) -> Command:
    """The options that choose the columns and rows, passed as one `data_options` argument."""

    @click.option(
        "--keep",
        metavar="COLUMNS",
        multiple=True,
        help="Learn from these, though they look like ids, personal data, the time or the label.",
    )
    @click.option(
        "--features",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A TOML file of your own features, which are added to the automatic ones.",
    )
    @label_delay_option("With --entity: how long until a label is known.  [default: 7d]")
    @click.option("--train-from", metavar="DATE", help="Use earlier rows only as history.")
    @functools.wraps(command)
    def with_data_options(
        keep: tuple[str, ...],
        features: Path | None,
        label_delay: float | None,
        train_from: str | None,
        **options: Any,
    ) -> Any:
        from fraudstream_trainer.data.options import DataOptions

        data = DataOptions(column_names(keep), label_delay, train_from, features)
        return command(data_options=data, **options)

    return with_data_options


def policy_options(command: Command) -> Command:
    """The threshold flags, passed as one `policy`."""

    @click.option(
        "--policy",
        type=click.Choice(["f2", "f1", "precision", "budget", "cards", "cost"]),
        help="How to set the threshold. The next four options each imply theirs.  [default: f2]",
    )
    @click.option(
        "--min-precision",
        type=float,
        metavar="P",
        help="Catch the most frauds with at least this share of the alerts right.",
    )
    @click.option(
        "--alert-budget",
        type=float,
        metavar="N",
        help="Raise at most N alerts per 10,000 transactions.",
    )
    @click.option(
        "--cards-per-day",
        type=float,
        metavar="N",
        help="Alert on at most N cards on an average day. The card is the first --entity.",
    )
    @click.option(
        "--review-cost",
        type=float,
        metavar="AMOUNT",
        help="Alert when probability x amount exceeds this cost of a review.",
    )
    @functools.wraps(command)
    def with_policy(policy: str | None, **options: Any) -> Any:
        from fraudstream_trainer.evaluation.thresholds import policy_from_options

        values = map(options.pop, ("min_precision", "alert_budget", "review_cost", "cards_per_day"))
        chosen = policy_from_options(policy, *values)
        return command(policy=chosen, **options)

    return with_policy


def training_options(command: Command) -> Command:
    """All the options above, passed as one `training` argument."""

    @seed_option
    @test_fraction_option
    @split_option
    @data_options
    @policy_options
    @functools.wraps(command)
    def with_training(**options: Any) -> Any:
        from fraudstream_trainer.preparation import TrainingOptions

        names = ("seed", "test_fraction", "split", "policy", "data_options")
        training = TrainingOptions(*map(options.pop, names))
        return command(training=training, **options)

    return with_training
