"""`fraudstream dead-letters`"""

from contextlib import closing
from typing import TYPE_CHECKING, get_args

import click

from fraudstream.batch.faults import Cause
from fraudstream.errors import FraudstreamError
from fraudstream_console.options.common import json_option
from fraudstream_console.options.kafka import group_option, kafka_options
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import live_progress, show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings

cause_option = click.option(
    "--cause",
    "causes",
    multiple=True,
    type=click.Choice(get_args(Cause)),
    help="Only letters with this cause; repeatable.",
)
retry_group_option = group_option(
    "dead_letters", "The groups NAME-CAUSE remember what was retried.", "fraudstream-retry"
)


@click.group(epilog="Example: fraudstream dead-letters list")
def dead_letters() -> None:
    """See and resend the messages that the scorer refused."""


@dead_letters.command("list", epilog="Example: fraudstream dead-letters list --cause not-json")
@cause_option
@retry_group_option
@kafka_options
@json_option
def list_letters(
    settings: "KafkaSettings", causes: tuple[str, ...], group: str, as_json: bool
) -> None:
    """Show the dead letters, card numbers masked: a table, or one JSON object a line."""
    from fraudstream.kafka.kafka_python.cluster import Cluster
    from fraudstream_console.printing.dead_letters import HEADING, letter_fields, letter_line
    from fraudstream_consumer.dead_letters.reader import DeadLetterReader

    show_log()
    count = 0
    with closing(Cluster(settings)) as cluster:
        for letter in DeadLetterReader(cluster, group).letters(causes):
            if as_json:
                show_json(letter_fields(letter))
            else:
                print(letter_line(letter) if count else f"{HEADING}\n{letter_line(letter)}")
            count += 1
    say(f"{count:,} dead letter{'s' * (count != 1)} on topic {settings.dead_letter_topic}")


@dead_letters.command(epilog="Example: fraudstream dead-letters retry --cause missing-field")
@cause_option
@retry_group_option
@kafka_options
@json_option
def retry(settings: "KafkaSettings", causes: tuple[str, ...], group: str, as_json: bool) -> None:
    """Send the refused messages back to the group that refused them, each once at most."""
    with stop_signal() as stop:
        from fraudstream.kafka.kafka_python.cluster import Cluster
        from fraudstream_consumer.dead_letters.reader import DeadLetterReader
        from fraudstream_consumer.dead_letters.retry import Retry

        show_log()
        with closing(Cluster(settings)) as cluster:
            job = Retry(DeadLetterReader(cluster, group), stop)
            with live_progress("retrying", lambda: (None, f"{job.resent:,} resent")):
                job.run(causes)
    if as_json:
        show_json({"resent": job.resent, "given_up": job.given_up, "stopped": stop.is_set()})
    else:
        say(f"{job.resent:,} resent{'; run it again for the rest' * stop.is_set()}")
    if job.given_up:
        raise FraudstreamError(
            f"{job.given_up:,} of the letters on topic {settings.dead_letter_topic} could not be "
            "resent, and will not be tried again: ask their producer to send them again"
        )
