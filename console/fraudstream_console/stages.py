"""The two halves of `fraudstream train`, which dvc.yaml runs as separate stages."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_console.cli import fail
from fraudstream_console.commands.train import name_option, write_model
from fraudstream_console.options.tables import table_options
from fraudstream_console.options.training import (
    data_options,
    policy_options,
    seed_option,
    split_option,
    test_fraction_option,
)
from fraudstream_console.printing.terminal import say
from fraudstream_console.running import show_log
from fraudstream_trainer.data.split_file import load_split, save_split
from fraudstream_trainer.preparation import TrainingOptions, prepare_split

if TYPE_CHECKING:
    from fraudstream.tables import Source
    from fraudstream_trainer.data.options import DataOptions
    from fraudstream_trainer.evaluation.thresholds import Policy

out_option = click.option("--out", type=click.Path(path_type=Path), required=True)


@click.group()
def stages() -> None:
    """Run one stage of dvc.yaml."""
    show_log()


@stages.command("split")
@table_options
@seed_option
@test_fraction_option
@split_option
@data_options
@out_option
def split_stage(
    source: "Source",
    seed: int,
    test_fraction: float,
    split: str | None,
    data_options: "DataOptions",
    out: Path,
) -> None:
    """Split DATA, and save the blocks."""
    options = TrainingOptions(seed, test_fraction, split, data=data_options)
    save_split(prepare_split(source, options), out)


@stages.command("train")
@click.argument("blocks", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@name_option
@seed_option
@policy_options
@out_option
def train_stage(blocks: Path, name: str, seed: int, policy: "Policy", out: Path) -> None:
    """Train a model on the saved BLOCKS."""
    card = write_model(load_split(blocks), name, seed, policy, out)
    say(f"Wrote {out}: {card.name} {card.version}.")


if __name__ == "__main__":
    try:
        stages()
    except FraudstreamError as error:
        fail(str(error), 2 if isinstance(error, UsageError) else 1)
