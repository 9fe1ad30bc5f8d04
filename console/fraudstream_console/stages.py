"""The two halves of `fraudstream train`, which dvc.yaml runs as separate stages."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import FraudstreamError, UsageError
from fraudstream_console.cli import fail
from fraudstream_console.commands.train import name_option, write_model
from fraudstream_console.options.tables import table_options
from fraudstream_console.options.training import (
    policy_options,
    read_split,
    reading_options,
    seed_option,
    split_option,
    test_fraction_option,
)
from fraudstream_console.printing.terminal import say
from fraudstream_trainer.data.split_file import load_split, save_split

if TYPE_CHECKING:
    from fraudstream.tables import Source
    from fraudstream_trainer.data.options import DataOptions
    from fraudstream_trainer.evaluation.thresholds import Policy

out_option = click.option("--out", type=click.Path(path_type=Path), required=True)


@click.group()
def stages() -> None:
    """Run one stage of dvc.yaml."""


@stages.command("split")
@table_options
@seed_option
@test_fraction_option
@split_option
@reading_options
@out_option
def split_stage(
    source: "Source",
    seed: int,
    test_fraction: float,
    split: str | None,
    reading: "DataOptions",
    out: Path,
) -> None:
    """Split DATA, and save the blocks."""
    save_split(read_split(source, test_fraction, seed, split, reading), out)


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
