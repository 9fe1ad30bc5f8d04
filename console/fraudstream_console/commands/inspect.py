from pathlib import Path

import click

from fraudstream_console.options.common import json_option
from fraudstream_console.printing.terminal import show_json


@click.command(epilog="Example: fraudstream inspect models/resnet.onnx")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@json_option
def inspect(file: Path | None, as_json: bool) -> None:
    """Check a model file and show its card.

    Without FILE, shows the shipped model. --json adds the reference distributions.
    """
    from fraudstream.model.scoring import OnnxModel
    from fraudstream.reports.descriptions import card_fields
    from fraudstream_console.printing.figures import show_description

    card = OnnxModel.load(file).card
    if as_json:
        show_json(card.model_dump(mode="json"))
    else:
        show_description(card_fields(card))
