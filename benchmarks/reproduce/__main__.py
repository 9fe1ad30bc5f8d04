"""Runs each reference model under its source's protocol, and writes the table into the docs."""

import argparse
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.reproduce import table
from benchmarks.reproduce.published import BASELINES, PUBLICATIONS
from benchmarks.reproduce.runs import as_trained, under_protocol
from fraudstream.batch.roles import ULB_INPUTS
from fraudstream.errors import FraudstreamError
from fraudstream.tables import Source
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset

SEEDS = range(5)
ULB_ROWS = 284_807
PAGE = Path(__file__).parents[2] / "docs" / "reference" / "models.md"


def reproduce(data: Path) -> None:
    dataset = read_dataset(Source(data))
    if (dataset.columns, len(dataset)) != (ULB_INPUTS, ULB_ROWS) or dataset.times is None:
        raise FraudstreamError(
            f"{data} is not the whole ULB file, on which the figures were published: "
            "get it with 'fraudstream data fetch'"
        )
    split = split_dataset(dataset, test_fraction=0.2, seed=0)
    lines: list[str] = []
    print(*table.HEADER, sep="\n")
    for name in (*PUBLICATIONS, *BASELINES):
        source = PUBLICATIONS.get(name)
        runs = [under_protocol(name, source.protocol, dataset, s) for s in SEEDS] if source else []
        for line in table.rows(name, source, runs, as_trained(name, split)):
            lines.append(line)
            print(line, flush=True)
    PAGE.write_text(table.with_table(PAGE.read_text("utf-8"), lines), "utf-8")
    if any(table.UNEXPLAINED in line for line in lines):
        raise FraudstreamError(
            f"{PAGE} now shows a published figure that is not met: "
            "mend the model, or explain it in benchmarks/reproduce/published.py"
        )


parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduce", description=__doc__)
parser.add_argument("data", type=Path, help="the ULB file")
try:
    with threadpool_limits(1):
        reproduce(parser.parse_args().data)
except FraudstreamError as error:
    sys.exit(f"error: {error}")
