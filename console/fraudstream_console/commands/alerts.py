"""`fraudstream alerts`"""

from contextlib import closing
from typing import TYPE_CHECKING

import click

from fraudstream_console.options.common import json_option
from fraudstream_console.options.kafka import group_option, kafka_options, skip_deleted_option
from fraudstream_console.printing.alerts import HEADING, alert_line
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.kafka.settings import KafkaSettings


@click.command(epilog="Example: fraudstream alerts --from-beginning --min-score 0.9")
@click.option("--from-beginning", is_flag=True, help="Show earlier alerts too.")
@click.option("--until-caught-up", is_flag=True, help="Stop after the alerts that are there now.")
@group_option("alerts", "Keep a place under this name. A new group begins with the earliest.")
@click.option("--min-score", type=click.FloatRange(0, 1), default=0.0, help="Hide lower scores.")
@skip_deleted_option
@kafka_options
@json_option
def alerts(
    settings: "KafkaSettings",
    from_beginning: bool,
    until_caught_up: bool,
    group: str | None,
    min_score: float,
    skip_deleted: bool,
    as_json: bool,
) -> None:
    """Show alerts as they are committed: a live table, or one JSON object a line."""
    with stop_signal() as stop:
        from fraudstream.kafka.subscription import Subscription

        show_log()
        subscription = Subscription(
            settings, group=group, from_beginning=from_beginning, skip_deleted=skip_deleted
        )
        skipped, exact = subscription.count_earlier()
        if skipped or not exact:
            count = f"{skipped:,}" if exact else f"at least {skipped:,}"
            say(f"skipped {count} earlier alerts; --from-beginning shows them")
        if not until_caught_up:
            say(f"waiting for alerts on topic {settings.alerts_topic}; Ctrl-C stops")
        if not as_json:
            print(HEADING, flush=True)
        arriving = subscription.alerts(
            until_caught_up=until_caught_up, min_score=min_score, stopped=stop.is_set
        )
        with closing(arriving):
            for alert in arriving:
                if as_json:
                    show_json(alert.model_dump(mode="json"))
                else:
                    print(alert_line(alert), flush=True)
