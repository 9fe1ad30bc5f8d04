"""Options that several commands share."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fraudstream.batch.roles import NO_COLUMN, Roles
from fraudstream.durations import DURATION_ADVICE, duration_seconds
from fraudstream_console.printing.terminal import LOG_FORMAT

Command = Callable[..., Any]

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the result as JSON on stdout."
)
threshold_option = click.option(
    "--threshold", type=float, metavar="P", help="Alert at this score, not at the model's own."
)
log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar=LOG_FORMAT,
    show_envvar=True,
    expose_value=False,
    # Through the environment it reaches the workers too.
    callback=lambda context, parameter, name: os.environ.update({LOG_FORMAT: name}),
    help="With json, each line on stderr is an object.",
)


def parse_duration(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    if (seconds := duration_seconds(text)) is None:
        raise click.BadParameter(DURATION_ADVICE)
    return seconds


def label_delay_option(help: str) -> Callable[[Command], Command]:
    """Passed in seconds."""
    return click.option("--label-delay", metavar="D", callback=parse_duration, help=help)


def rules_option(help: str) -> Callable[[Command], Command]:
    """`--rules FILE`, passed as `rules_file`."""
    return click.option(
        "--rules", "rules_file", type=click.Path(path_type=Path), metavar="FILE", help=help
    )


def model_option(command: str, help: str) -> Callable[[Command], Command]:
    """`--model FILE`, passed as `model_file`, and read from the command's own variable."""
    return click.option(
        "--model",
        "model_file",
        type=click.Path(path_type=Path),
        metavar="FILE",
        envvar=f"FRAUDSTREAM_{command.upper()}_MODEL",
        show_envvar=True,
        help=help,
    )


def role_options(command: Command) -> Command:
    """The column-role flags, passed as one `roles` argument."""

    @click.option("--label", metavar="COLUMN", help=f"The fraud label, or '{NO_COLUMN}'.")
    @click.option("--time", metavar="COLUMN", help="When the transaction happened.")
    @click.option("--amount", metavar="COLUMN", help="Its amount.")
    @click.option("--id", metavar="COLUMN", help="Its id; without one, the row number.")
    @click.option("--entity", metavar="COLUMN", multiple=True, help="A card or terminal id.")
    @click.option("--drop", metavar="COLUMNS", multiple=True, help="Columns to leave out.")
    @functools.wraps(command)
    def with_roles(**options: Any) -> Any:
        roles = Roles(
            **{role: options.pop(role) for role in ("label", "time", "amount", "id")},
            entities=column_names(options.pop("entity")),
            drop=column_names(options.pop("drop")),
        )
        return command(roles=roles, **options)

    return with_roles


def column_names(values: tuple[str, ...]) -> tuple[str, ...]:
    """The names in a repeatable, comma-separated option."""
    return tuple(name.strip() for value in values for name in value.split(",") if name.strip())
