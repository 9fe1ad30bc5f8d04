"""The options that say how to split the rows and set the threshold, passed as one `plan`."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from fraudstream.errors import UsageError
from fraudstream_console.options.common import Command, column_names, label_delay_option
from fraudstream_console.printing.terminal import progress, say

if TYPE_CHECKING:
    from fraudstream.tables import Source
    from fraudstream_trainer.data.options import DataOptions
    from fraudstream_trainer.data.splits import Split
    from fraudstream_trainer.evaluation.thresholds import Policy

VALUE_FLAGS = {"precision": "--min-precision", "budget": "--alert-budget", "cost": "--review-cost"}


@dataclass(frozen=True)
class Plan:
    seed: int
    test_fraction: float
    split: str | None
    """`None` is by time if the table has times, and stratified otherwise."""
    policy: "Policy"
    reading: "DataOptions"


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


def reading_options(command: Command) -> Command:
    """`--keep`, `--label-delay` and `--train-from`, passed as one `reading` argument."""

    @click.option(
        "--keep",
        metavar="COLUMNS",
        multiple=True,
        help="Learn from these, though they look like ids, personal data, the time or the label.",
    )
    @label_delay_option("With --entity: how long until a label is known.  [default: 7d]")
    @click.option("--train-from", metavar="DATE", help="Use earlier rows only as history.")
    @functools.wraps(command)
    def with_reading(
        keep: tuple[str, ...], label_delay: float | None, train_from: str | None, **options: Any
    ) -> Any:
        from fraudstream_trainer.data.options import DataOptions

        return command(reading=DataOptions(column_names(keep), label_delay, train_from), **options)

    return with_reading


def policy_options(command: Command) -> Command:
    """The threshold flags, passed as one `policy`."""

    @click.option(
        "--policy",
        type=click.Choice(["f2", "f1", *VALUE_FLAGS]),
        help="How to set the threshold. The next three options each imply theirs.  [default: f2]",
    )
    @click.option(
        "--min-precision",
        "precision",
        type=float,
        metavar="P",
        help="Catch the most frauds with at least this share of the alerts right.",
    )
    @click.option(
        "--alert-budget",
        "budget",
        type=float,
        metavar="N",
        help="Raise at most N alerts per 10,000 transactions.",
    )
    @click.option(
        "--review-cost",
        "cost",
        type=float,
        metavar="AMOUNT",
        help="Alert when probability x amount exceeds this cost of a review.",
    )
    @functools.wraps(command)
    def with_policy(policy: str | None, **options: Any) -> Any:
        values = {name: value for name in VALUE_FLAGS if (value := options.pop(name)) is not None}
        return command(policy=_policy(policy, values), **options)

    return with_policy


def _policy(name: str | None, values: dict[str, float]) -> "Policy":
    from fraudstream_trainer.evaluation.thresholds import PLAIN_POLICIES, POLICIES_OF_A_VALUE

    asked = {each: VALUE_FLAGS[each] for each in values}
    if name is not None:
        asked.setdefault(name, f"--policy {name}")
    if len(asked) > 1:
        raise UsageError(
            f"{' and '.join(asked.values())} ask for different policies: give only one"
        )
    name = next(iter(asked), "f2")
    if name in PLAIN_POLICIES:
        return PLAIN_POLICIES[name]
    if name not in values:
        raise UsageError(f"--policy {name} needs a value: give it with {VALUE_FLAGS[name]}")
    return POLICIES_OF_A_VALUE[name](values[name])


def training_options(command: Command) -> Command:
    @seed_option
    @test_fraction_option
    @split_option
    @reading_options
    @policy_options
    @functools.wraps(command)
    def with_plan(
        seed: int,
        test_fraction: float,
        split: str | None,
        reading: "DataOptions",
        policy: "Policy",
        **options: Any,
    ) -> Any:
        return command(plan=Plan(seed, test_fraction, split, policy, reading), **options)

    return with_plan


def prepare(source: "Source", plan: Plan) -> "Split":
    """Read and split the table, or refuse it if the plan cannot be carried out on it."""
    import fraudstream_trainer.training  # noqa: F401  A missing extra shows before a long read.
    from fraudstream_trainer.evaluation.thresholds import require_applicable

    split = read_split(source, plan.test_fraction, plan.seed, plan.split, plan.reading)
    require_applicable(plan.policy, split.validation)
    return split


def read_split(
    source: "Source", test_fraction: float, seed: int, method: str | None, reading: "DataOptions"
) -> "Split":
    """Read and split the table, and tell the user what they would not assume."""
    from fraudstream_console.printing.figures import history_in_words, schema_fields
    from fraudstream_trainer.data.dataset import read_dataset
    from fraudstream_trainer.data.splits import split_dataset

    with progress("Reading") as update:
        labelled = read_dataset(source, update, reading)
    split = split_dataset(labelled, test_fraction, seed, method)
    training = split.training
    if not training.is_ulb or training.schema is not None:
        for title, columns in schema_fields(training.features).items():
            say(f"Using {title}: {columns}.")
    if training.spec is not None:
        say(f"Using history: {history_in_words(training.spec)}.")
        if not training.has_calendar_time:
            say(f"Column {training.roles.time} holds no dates, so history reads it as seconds.")
    for why in dict.fromkeys(training.unused.values()):
        names = ", ".join(name for name in training.unused if training.unused[name] == why)
        say(f"Left out {names}: {why}.")
    for note in split.notes:
        say(note)
    if labelled.times is None and method is None:
        say(
            f"{labelled.name} has no time column, so the split is stratified at random, "
            "which can flatter a model. If it has one, name it with --time."
        )
    return split
