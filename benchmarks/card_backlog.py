"""Models and backlogs with history, made by the commands that a user would run."""

import os
import subprocess

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.backlog import RUN, ends_of
from benchmarks.contenders import fraudstream
from benchmarks.pinned import CORE, OTHER_CORES, Failed

STRAGGLER_SECONDS = 0.2


def run(*arguments, program=fraudstream):
    """On all cores, so never while a cost is being measured."""
    cores = ",".join(map(str, [*OTHER_CORES, CORE]))
    command = ["taskset", "--cpu-list", cores, *program(*arguments)()]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"could not be prepared: fraudstream {arguments[0]} failed\n{done.stderr}")


def send(stand, settings, file, *options, program=fraudstream):
    run(
        *("replay", file, "--model", stand.model_file, "--speed=max", "--run", RUN),
        *("--bootstrap", settings.bootstrap, "--topic", settings.topic),
        *("--outcomes-topic", settings.outcomes_topic, *options),
        program=program,
    )
    os.sync()


def offline_alerts(stand, file, *options, program=fraudstream):
    """The ids that alert in `predict`."""
    out = stand.scratch / "scores.parquet"
    run("predict", file, "--model", stand.model_file, "--out", out, *options, program=program)
    scores = pq.read_table(out)
    return scores["id"].filter(pc.cast(scores["alert"], "bool")).to_pylist()


def caught_up(scorer, expected):
    """The cost once the whole topic is committed. Raises `Failed` unless these are its alerts."""
    cost = scorer.commits(ends_of(scorer.settings))
    scorer.listen(STRAGGLER_SECONDS)
    scorer.expect(set(expected))
    return cost
