import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream_console.options.common import json_option
from fraudstream_console.options.tables import table_options
from fraudstream_console.options.training import training_options
from fraudstream_console.printing.terminal import progress, say, show_json
from fraudstream_console.running import show_log
from fraudstream_trainer.models import DEFAULT_MODEL, MODELS

if TYPE_CHECKING:
    from fraudstream.model.card import ModelCard
    from fraudstream.tables import Source
    from fraudstream_trainer.data.splits import Split
    from fraudstream_trainer.evaluation.thresholds import Policy
    from fraudstream_trainer.preparation import TrainingOptions


name_option = click.option(
    "--model",
    "name",
    type=click.Choice(list(MODELS)),
    default=DEFAULT_MODEL,
    envvar="FRAUDSTREAM_TRAIN_MODEL",
    show_envvar=True,
    help="The model to train.",
)


@click.command(epilog="Example: fraudstream train creditcard.csv --min-precision 0.9")
@table_options
@name_option
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where to write it.  [default: models/NAME.onnx]",
)
@training_options
@json_option
def train(
    source: "Source", name: str, out: Path | None, training: "TrainingOptions", as_json: bool
) -> None:
    """Train a model on labelled transactions.

    Splits DATA, trains, calibrates, sets the threshold, and writes one ONNX file.
    """
    from fraudstream.errors import UsageError
    from fraudstream.reports.descriptions import card_fields
    from fraudstream_console.printing.figures import show_description

    out = out or Path("models", f"{name}.onnx")
    if out.exists() and source.path.exists() and out.samefile(source.path):
        raise UsageError(f"--out {out} is the data file itself: name another file")
    card = write_model(read_split(source, training), name, training.seed, training.policy, out)

    if as_json:
        show_json({"out": str(out), **card.model_dump(mode="json", exclude={"reference"})})
    else:
        show_description(card_fields(card))
    if card.training.shortcoming:
        say(f"Wrote {out}, but the model failed its check, so do not stream it.")
    else:
        say(f"Wrote {out}. Stream it with: fraudstream score --model {shlex.quote(str(out))}")


def read_split(source: "Source", training: "TrainingOptions") -> "Split":
    """Read the table with a progress bar, and print what the trainer logs from here on."""
    import fraudstream_trainer.training  # noqa: F401  A missing extra shows before a long read.
    from fraudstream_trainer.preparation import prepare_split

    show_log()
    with progress("Reading") as update:
        return prepare_split(source, training, update)


def write_model(split: "Split", name: str, seed: int, policy: "Policy", out: Path) -> "ModelCard":
    """Train with a progress bar. `out` appears only once the model is known to load."""
    from fraudstream.files import whole_file
    from fraudstream.model.scoring import OnnxModel
    from fraudstream_trainer.training import train_model

    with whole_file(out) as file, progress(f"Training {name}") as update:
        content = train_model(split, name, seed, policy, update).content
        card = OnnxModel(content, str(out)).card
        file.write(content)
    return card
