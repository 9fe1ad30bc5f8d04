"""Runs fraudstream and its peers in turn on one local broker, and prints each target's result."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import CalledProcessError
from unittest.mock import patch

from benchmarks import footprint, history, latency, million_cards, release, throughput
from benchmarks.contenders import AGAINST_RELEASE, CONTENDERS, SCORE
from benchmarks.pinned import OTHER_CORES
from benchmarks.report import PAGE, Report
from benchmarks.rounds import FEWEST_ROWS
from benchmarks.stand import Stand
from benchmarks.tables import markdown
from benchmarks.targets import CARD_TARGETS, RELEASE_TARGETS, TARGETS
from fraudstream.errors import FraudstreamError
from fraudstream.kafka.settings import KafkaSettings
from fraudstream.model.file import shipped_model
from fraudstream_console.broker import local_broker
from fraudstream_console.broker.tether import tethered_directory

ROWS, ROUNDS = 1_000_000, 5
MEASURES = {
    "latency": latency.latency,
    "scoring": throughput.scoring,
    "history": history.history,
    "replay": throughput.replaying,
    "idle": footprint.idle,
    "memory": footprint.memory,
}
ALONE = {"cards": million_cards.million_cards, "release": release.against_release}
"""Each is a run of its own, with its own section of the page."""
CONTENDERS_ALONE = {"cards": [SCORE], "release": AGAINST_RELEASE}
TARGETS_ALONE = {"cards": CARD_TARGETS, "release": RELEASE_TARGETS}
# A Java client's next transaction waits this long in the broker for its last one to end. The
# default of 20 would set Kafka Streams' latency; librdkafka clients have a setting of their own.
BROKER = {"add.partitions.to.txn.retry.backoff.ms": "2"}
# The pauses of the local broker's usual collector would set every contender's p99.
BROKER_JVM = "-XX:-UseSerialGC -XX:+UseZGC -Xms3g -Xmx3g -XX:+AlwaysPreTouch"


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add, keys = parser.add_argument, [contender.key for contender in CONTENDERS]
    add("data", type=Path, nargs="?", default=Path("creditcard.csv"), help="ULB, or Sparkov")
    add("--handbook", type=Path, default=Path("handbook.parquet"), help="for the history measure")
    add("--rows", type=int, default=ROWS, help="of the backlog; the other inputs follow")
    add("--rounds", type=int, default=ROUNDS)
    add("--measures", nargs="+", choices=MEASURES | ALONE, default=list(MEASURES))
    add("--contenders", nargs="+", choices=keys, default=keys)
    add("--out", type=Path, default=Path(__file__).parent / "results", help="a folder")
    add("--keep", action="store_true", help="add to the figures already in --out")
    options = parser.parse_args()
    alone = options.alone = next(filter(ALONE.__contains__, options.measures), None)
    if alone:
        if len(options.measures) > 1:
            parser.error(f"the {alone} measure runs alone: make bench-{alone}")
        if alone == "release" and not (
            options.data.is_file() and options.data.suffix == ".parquet"
        ):
            parser.error(f"{options.data} is not a Parquet file: give the Sparkov data")
        options.contenders = [contender.key for contender in CONTENDERS_ALONE[alone]]
        options.out /= alone
    elif not options.data.is_file() or options.data.suffix != ".csv":
        parser.error(f"{options.data} is not a CSV file: give the ULB file, unpacked")
    if options.rows < FEWEST_ROWS or options.rounds < 1:
        parser.error(f"give at least {FEWEST_ROWS:,} rows and one round")
    if not OTHER_CORES:
        parser.error("two cores are needed: one for the contender, and one for the broker")
    return options


def prepare(keys):
    """Leave the contenders their defaults and their core, and build their environments."""
    for name in [name for name in os.environ if name.startswith("FRAUDSTREAM_")]:
        del os.environ[name]
    for contender in [*CONTENDERS, *AGAINST_RELEASE]:
        try:
            if contender.key in keys:
                contender.command()
        except (CalledProcessError, FileNotFoundError) as error:
            sys.exit(f"cannot build {contender.key}, which --contenders can leave out: {error}")
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), OTHER_CORES)


def main():
    options = parse_options()
    prepare(options.contenders)
    section = f"bench-{options.alone}" if options.alone else "bench"
    targets = TARGETS_ALONE.get(options.alone, TARGETS)
    report = Report(options.out, options.keep, options.rows, options.rounds, targets)
    with ExitStack() as stack:
        with patch.dict(os.environ, _JAVA_OPTIONS=BROKER_JVM):
            broker = stack.enter_context(local_broker(properties=BROKER))
        scratch = stack.enter_context(tethered_directory())
        stand = Stand(
            data=options.data.absolute(),
            handbook=options.handbook.absolute(),
            model_file=shipped_model(),
            rows=options.rows,
            rounds=options.rounds,
            only=options.contenders,
            settings=KafkaSettings(bootstrap=broker.bootstrap),
            scratch=scratch,
        )
        for measure in options.measures:
            for contender, figures in (MEASURES | ALONE)[measure](stand):
                report.add(measure, contender, figures)

    print(markdown(report.run), end="")
    print(f"Saved in {options.out}.", file=sys.stderr)
    if report.is_full(ROWS, ROUNDS):
        report.publish(section)
        print(f"Rewrote the figures in {PAGE}.", file=sys.stderr)
    else:
        print(f"This was not a full run, so {PAGE.name} is unchanged.", file=sys.stderr)
    return 1 if report.failed() else 0


try:
    sys.exit(main())
except FraudstreamError as error:
    sys.exit(str(error))
