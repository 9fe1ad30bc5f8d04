"""`fraudstream data`"""

import shlex
from pathlib import Path

import click

from fraudstream_console.options.common import json_option
from fraudstream_console.printing.terminal import progress, say, show_json

FILE = click.Path(path_type=Path)
CARD_ROLES = (
    "--label fraud --time paid_at --amount amount --id payment "
    "--entity card --entity merchant --entity device"
)


@click.group(epilog="Example: fraudstream data fetch")
def data() -> None:
    """Get the real ULB file, or make a synthetic one."""


@data.command(epilog="Example: fraudstream data fetch --out creditcard.csv")
@click.option("--out", type=FILE, default="creditcard.csv", metavar="FILE")
@click.option("--url", help="A mirror of the file. The hash is still checked.")
@json_option
def fetch(out: Path, url: str | None, as_json: bool) -> None:
    """Download the ULB card data (151 MB) and check its hash."""
    from fraudstream_producer.download import ULB_URL, fetch_ulb

    with progress("downloading") as update:
        downloaded = fetch_ulb(url or ULB_URL, out, update)
    say("the data was collected and labelled by Worldline and the Machine Learning Group of ULB")
    say(f"{out} is ready; try: fraudstream demo {shlex.quote(str(out))}")
    if as_json:
        show_json({"out": str(out), "downloaded": downloaded})


@data.command(epilog="Example: fraudstream data generate --rows 100000 --out synthetic.csv")
@click.option("--rows", type=click.IntRange(min=1), required=True, metavar="N")
@click.option("--out", type=FILE, required=True, metavar="FILE", help="CSV, .gz or .parquet.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N")
@click.option(
    "--fraud-rate",
    type=click.FloatRange(0, 1),
    help="The share of frauds.  [default: 0.0017, or 0.01 with --cards]",
)
@click.option(
    "--cards",
    is_flag=True,
    help="Write 120 days of payments with cards, merchants and devices, like the demo's feed.",
)
@json_option
def generate(
    rows: int, out: Path, seed: int, fraud_rate: float | None, cards: bool, as_json: bool
) -> None:
    """Write seeded synthetic transactions.

    They have the ULB file's columns, unless you give --cards.
    """
    from fraudstream_producer.synthetic import write_synthetic
    from fraudstream_producer.synthetic_cards import write_synthetic_cards

    write = write_synthetic_cards if cards else write_synthetic
    rate = {} if fraud_rate is None else {"fraud_rate": fraud_rate}
    with progress("generating"):
        write(out, rows, seed, **rate)
    say(f"wrote {rows:,} synthetic rows to {out}")
    if cards:
        say(f"train on them with: fraudstream train {shlex.quote(str(out))} {CARD_ROLES}")
    if as_json:
        show_json({"out": str(out), "rows": rows, "seed": seed, "synthetic": True})
