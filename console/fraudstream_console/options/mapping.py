"""`--mapping`, which the commands that read files share with `score`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from fraudstream.mapping.mapping import FieldMapping


def _load(
    context: click.Context, parameter: click.Parameter, path: Path | None
) -> "FieldMapping | None":
    if path is None:
        return None

    from fraudstream.mapping.file import load_mapping

    return load_mapping(path)


mapping_option = click.option(
    "--mapping",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    callback=_load,
    help="A TOML file that says how to turn your events or rows into transactions.",
)
