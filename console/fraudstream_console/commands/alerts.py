"""`fraudstream alerts`"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fraudstream.errors import FraudstreamError
from fraudstream_console.options.common import json_option
from fraudstream_console.options.kafka import group_option, kafka_options, skip_deleted_option
from fraudstream_console.printing.alerts import HEADING, alert_line
from fraudstream_console.printing.terminal import say, show_json
from fraudstream_console.running import show_log, stop_signal

if TYPE_CHECKING:
    from fraudstream.delivery.webhook import Webhook
    from fraudstream.kafka.settings import KafkaSettings
    from fraudstream.messages.alert import Alert


@click.command(epilog="Example: fraudstream alerts --from-beginning --min-score 0.9")
@click.option("--from-beginning", is_flag=True, help="Show earlier alerts too.")
@click.option("--until-caught-up", is_flag=True, help="Stop after the alerts that are there now.")
@group_option("alerts", "Keep a place under this name. A new group begins with the earliest.")
@click.option("--min-score", type=click.FloatRange(0, 1), default=0.0, help="Hide lower scores.")
@click.option(
    "--webhook",
    "url",
    metavar="URL",
    envvar="FRAUDSTREAM_ALERTS_WEBHOOK",
    show_envvar=True,
    help="Post each alert to this URL. Without --group, the URL gets a group of its own.",
)
@click.option(
    "--webhook-secret",
    "secret",
    metavar="SECRET",
    envvar="FRAUDSTREAM_WEBHOOK_SECRET",
    show_envvar=True,
    help="Sign each POST. Prefer the variable or a file, because other users can see arguments.",
)
@click.option(
    "--webhook-secret-file",
    "secret_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read the secret from this file instead.",
)
@click.option(
    "--max-rejections",
    type=click.IntRange(1),
    default=100,
    metavar="N",
    help="Stop when the webhook has rejected this many alerts in a row.",
)
@click.option(
    "--rejected",
    is_flag=True,
    help="List the alerts that a webhook has rejected. With --webhook, post them again.",
)
@skip_deleted_option
@kafka_options
@json_option
def alerts(
    settings: "KafkaSettings",
    from_beginning: bool,
    until_caught_up: bool,
    group: str | None,
    min_score: float,
    url: str | None,
    secret: str | None,
    secret_file: Path | None,
    max_rejections: int,
    rejected: bool,
    skip_deleted: bool,
    as_json: bool,
) -> None:
    """Show alerts as they are committed, or deliver them to a webhook."""
    with stop_signal() as stop, ExitStack() as stack:
        from fraudstream.delivery.rejected import RejectedAlerts
        from fraudstream.kafka.subscription import Subscription

        show_log()
        if url is not None:
            from fraudstream.delivery.delivery import WebhookDelivery
            from fraudstream.delivery.webhook import Webhook

            if secret_file is not None:
                secret = secret_file.read_text("utf-8-sig", errors="replace")
            webhook = stack.enter_context(closing(Webhook(url, secret)))
            group = group or webhook.default_group
            kind = "unsigned" if secret is None else "signed"
            say(f"posting {kind} alerts to {webhook.origin} as group {group}; Ctrl-C stops")
            if rejected:
                _deliver_again(settings, webhook, group, min_score, stop.is_set, as_json)
                return
            delivery = WebhookDelivery(
                settings,
                webhook,
                group,
                max_rejections=max_rejections,
                skip_deleted=skip_deleted,
                stopped=stop.is_set,
            )
            try:
                delivery.run(until_caught_up=until_caught_up, min_score=min_score)
            finally:
                _show_counts(delivery.delivered, delivery.kept, as_json)
        elif rejected:
            _show((kept.alert for kept in RejectedAlerts(settings).read(group, min_score)), as_json)
        else:
            subscription = Subscription(
                settings, group=group, from_beginning=from_beginning, skip_deleted=skip_deleted
            )
            skipped, exact = subscription.count_earlier()
            if skipped or not exact:
                count = f"{skipped:,}" if exact else f"at least {skipped:,}"
                say(f"skipped {count} earlier alerts; --from-beginning shows them")
            if not until_caught_up:
                say(f"waiting for alerts on topic {settings.alerts_topic}; Ctrl-C stops")
            arriving = subscription.alerts(
                until_caught_up=until_caught_up, min_score=min_score, stopped=stop.is_set
            )
            _show(stack.enter_context(closing(arriving)), as_json)


def _show(arriving: Iterable["Alert"], as_json: bool) -> None:
    if not as_json:
        print(HEADING, flush=True)
    for alert in arriving:
        if as_json:
            show_json(alert.model_dump(mode="json"))
        else:
            print(alert_line(alert), flush=True)


def _deliver_again(
    settings: "KafkaSettings",
    webhook: "Webhook",
    group: str,
    min_score: float,
    stopped: Callable[[], bool],
    as_json: bool,
) -> None:
    from fraudstream.delivery.delivery import deliver_rejected

    delivered, left = deliver_rejected(
        settings, webhook, group, min_score=min_score, stopped=stopped
    )
    _show_counts(delivered, left, as_json)
    if left and not stopped():
        raise FraudstreamError(
            f"the webhook at {webhook.origin} still rejects {left:,} alerts: "
            "they stay in Kafka, and `fraudstream alerts --rejected` lists them"
        )
    if not delivered and not left:
        say(f"group {group} has no rejected alerts; if the URL has changed, give the old --group")


def _show_counts(delivered: int, rejected: int, as_json: bool) -> None:
    if as_json:
        show_json({"delivered": delivered, "rejected": rejected})
    else:
        say(f"alerts delivered: {delivered:,}; rejected and kept: {rejected:,}")
