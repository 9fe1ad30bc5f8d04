"""The Kafka options, the same on every command."""

import functools
from typing import Any

import click

from fraudstream_console.options.common import Command

# The defaults are KafkaSettings'; a test holds these texts to them.
OPTIONS = {
    "bootstrap": ("HOST:PORT", "Where Kafka is.  [default: localhost:9092]"),
    "kafka_config": ("FILE", "Client properties for TLS and SASL, as providers hand them out."),
    "client": ("NAME", "librdkafka or kafka-python, for replay and score.  [default: librdkafka]"),
    "topic": ("TOPIC", "Transactions.  [default: transactions]"),
    "alerts_topic": ("TOPIC", "Alerts.  [default: fraud-alerts]"),
    "dead_letter_topic": ("TOPIC", "Refused messages.  [default: transactions-dead-letter]"),
    "outcomes_topic": ("TOPIC", "Labels.  [default: transaction-outcomes]"),
    "statistics_topic": ("TOPIC", "What the scorers saw.  [default: scorer-statistics]"),
    "partitions": ("N", "For the transactions topic, if it must be created.  [default: 6]"),
    "give_up_after": ("SECONDS", "How long to wait out an outage.  [default: 120]"),
}


def kafka_options(command: Command) -> Command:
    """Passed as one `settings` argument. Each is also read from `FRAUDSTREAM_<NAME>`."""

    @functools.wraps(command)
    def with_settings(**options: Any) -> Any:
        from fraudstream.kafka.settings import KafkaSettings

        settings = KafkaSettings.resolve(**{name: options.pop(name) for name in OPTIONS})
        return command(settings=settings, **options)

    for name, (metavar, meaning) in reversed(OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", metavar=metavar, help=meaning)(with_settings)
    return with_settings


def group_option(command: str, help: str, default: str | None = None) -> Command:
    """`--group`, read from the command's own variable: a shared one would merge their groups."""

    def named(context: click.Context, parameter: click.Parameter, group: str | None) -> str | None:
        if group is not None and not group.strip():
            raise click.BadParameter("give a name")
        return group

    return click.option(
        "--group",
        default=default,
        metavar="NAME",
        envvar=f"FRAUDSTREAM_{command.upper()}_GROUP",
        show_envvar=True,
        callback=named,
        help=help,
    )


skip_deleted_option = click.option(
    "--skip-deleted",
    is_flag=True,
    help="If the group's next messages were deleted unread, go on from the oldest left.",
)
