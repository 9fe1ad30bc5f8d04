"""Measures the default model against `lightgbm` and a hand-built LightGBM, and writes the table."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.reproduce import hand_built, tasks
from benchmarks.reproduce.table import with_table
from benchmarks.reproduce.tasks import Fold, Task
from fraudstream_trainer.api.keywords import open_source
from fraudstream_trainer.api.model import Model
from fraudstream_trainer.data.options import DataOptions
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.models import DEFAULT_MODEL
from fraudstream_trainer.preparation import TrainingOptions, prepare_split
from fraudstream_trainer.training import train_model

README = Path(__file__).parents[2] / "README.md"
HAND_BUILT = "hand-built"
HEADER = (
    "| Data | Default model | Lowest to highest seed | Target | `--model lightgbm` "
    "| Hand-built LightGBM | Seeds |",
    "|---" * 7 + "|",
)
MOST_UNDER_LIGHTGBM = 0.005
MOST_SECONDS, MOST_GB = 180, 2

Results = dict[str, list[float]]
"""For each model, the mean average precision over the folds, by seed."""


def precision(task: Task, fold: Fold, scores: ArrayLike) -> float:
    labels = fold.later.loc[fold.measured, task.roles["label"]].to_numpy() == 1
    return Sweep.of(labels, np.asarray(scores, np.float64)).average_precision()


def measure(task: Task, fold: Fold, seed: int) -> dict[str, float]:
    """Each model's average precision. Ours come from the code of `train` and `predict`."""
    past, start = fold.past, fold.train_from
    options = TrainingOptions(seed, 0, data=DataOptions(train_from=start and str(start)))
    with open_source(past, task.roles, ()) as source:
        split = prepare_split(source, options)
    found = {}
    for name in (DEFAULT_MODEL, "lightgbm"):
        model = Model(train_model(split, name, seed).content, name)
        found[name] = model.predict(fold.later, history=fold.history).score[fold.measured]
    if start is not None:
        past = past[past[task.roles["time"]] >= start]
    training, test = (task.features.loc[rows] for rows in (past.index, fold.measured))
    settings = task.hand_built_settings | {"seed": seed}
    found[HAND_BUILT] = hand_built.scores(training, past[task.roles["label"]], test, settings)
    return {name: precision(task, fold, scores) for name, scores in found.items()}


def line(title: str, target: float, results: Results) -> str:
    own = results[DEFAULT_MODEL]
    mean, of_lightgbm = fmean(own), fmean(results["lightgbm"])
    is_behind = mean < of_lightgbm - MOST_UNDER_LIGHTGBM
    cells = (
        title,
        f"**{mean:.3f}**",
        f"{min(own):.3f} to {max(own):.3f}",
        f"{target:g}, {'met' if round(mean, 3) >= target else 'missed'}",
        f"{of_lightgbm:.3f}{', ahead of the default' * is_behind}",
        f"{fmean(results[HAND_BUILT]):.3f}",
        len(own),
    )
    return f"| {' | '.join(map(str, cells))} |"


def cost_line(sparkov: Path) -> str:
    """The processor time and the peak memory of the `train` command on the whole file."""
    flags = [f"--{role}={name}" for role, name in tasks.SPARKOV_ROLES.items()]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fraudstream_console", "train", str(sparkov), *flags]
        command += ["--entity=cc_num", "--entity=merchant", f"--out={folder}/model.onnx"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit("error: training on the Sparkov file failed")
    seconds = usage.ru_utime + usage.ru_stime
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    verdict = "met" if seconds < MOST_SECONDS and gigabytes < MOST_GB else "missed"
    return (
        f"| Training on Sparkov | {seconds:.0f} s of CPU, {gigabytes:.2f} GB | "
        f"| {MOST_SECONDS} s and {MOST_GB} GB, {verdict} | | | 1 |"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reproduce.accuracy", description=__doc__)
    readers = {"sparkov": tasks.sparkov, "handbook": tasks.handbook, "ulb": tasks.ulb}
    for name in readers:
        parser.add_argument(f"--{name}", type=Path, metavar="FILE")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    paths = {name: path for name in readers if (path := getattr(options, name))}
    for path in paths.values():
        if not path.exists():
            parser.error(f"{path} is missing: docs/reference/default-model.md says how to make it")
    # A child process begins with its parent's peak memory, so this comes before any data is read.
    costs = [cost_line(paths["sparkov"])] if "sparkov" in paths else []
    print(*HEADER, *costs, sep="\n", flush=True)
    every_task = [task for name, path in paths.items() for task in readers[name](path)]
    results: dict[str, Results] = {task.title: defaultdict(list) for task in every_task}
    for seed in range(options.seeds):
        lines = []
        for task in every_task:
            folds = [measure(task, fold, seed) for fold in task.folds]
            for name in folds[0]:
                results[task.title][name].append(fmean(fold[name] for fold in folds))
                print(f"{name}, seed {seed}:", *(f"{f[name]:.4f}" for f in folds), file=sys.stderr)
            lines.append(line(task.title, task.target, results[task.title]))
            print(lines[-1], flush=True)
        if paths.keys() == readers.keys():
            README.write_text(with_table(README.read_text("utf-8"), lines + costs, HEADER), "utf-8")


if __name__ == "__main__":
    main()
