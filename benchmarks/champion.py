"""Measures the champion: `folds` against LightGBM inside the first 80%, `test` on the last 20%."""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

from fraudstream.model.scoring import OnnxModel
from fraudstream.tables import Source
from fraudstream_trainer import models
from fraudstream_trainer.data.dataset import read_dataset
from fraudstream_trainer.data.splits import split_dataset
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.training import train_model

CUTS = (0.35, 0.48, 0.61, 0.74, 0.87, 1.0)
RESAMPLES = 1000
MEASURES = {
    "Average precision": Sweep.average_precision,
    "ROC-AUC": Sweep.roc_auc,
    "Recall at 1% false positives": lambda sweep: sweep.recall_at(0.01),
}


def row(*cells):
    print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells), "|")


def folds(dataset, seeds):
    """Each fold learns from all rows before it."""
    edges = [int(cut * int(len(dataset) * 0.8)) for cut in CUTS]
    row("Rows", "Frauds", "`champion`", "`lightgbm`", "Difference")
    row(*["---"] * 5)
    means = []
    for start, end in pairwise(edges):
        past, fold = dataset.take(np.arange(start)), dataset.take(np.arange(start, end))

        def precision(name, seed, past=past, fold=fold):
            # Neither model looks at the context's validation rows.
            fitted = models.fit(name, models.TrainingContext(past, past, seed, lambda *_: None))
            return Sweep.of(fold.labels, fitted.native_logits(fold.inputs)).average_precision()

        ours, theirs = (
            float(np.mean([precision(name, seed) for seed in range(seeds)]))
            for name in ("champion", "lightgbm")
        )
        means.append((ours, theirs, ours - theirs))
        row(f"{start + 1:,} to {end:,}", fold.frauds, *means[-1])
    row("Mean", "", *np.mean(means, axis=0).tolist())


def test(dataset, seeds):
    """Intervals: the test rows are drawn again, and each draw is scored by every seed's model."""
    split = split_dataset(dataset, 0.2, 0)
    block, scores = split.test, []
    for seed in range(seeds):
        started = time.monotonic()
        model = OnnxModel(train_model(split, "champion", seed).content, "champion")
        seconds = time.monotonic() - started
        scores.append(model.score(block.inputs))
        print(f"seed {seed}: trained in {seconds:.0f} s, {microseconds(model, block):.2f} µs a row")

    def figures(rows):
        sweeps = [Sweep.of(block.labels[rows], each[rows]) for each in scores]
        return np.array([[measure(sweep) for sweep in sweeps] for measure in MEASURES.values()])

    random = np.random.default_rng(0)
    draws = [figures(random.integers(len(block), size=len(block))) for _ in range(RESAMPLES)]
    lows, highs = np.quantile(np.mean(draws, axis=2), [0.025, 0.975], axis=0)
    row("Measure", "Mean", "95% interval", "Lowest to highest seed")
    row(*["---"] * 4)
    for name, each, low, high in zip(MEASURES, figures(slice(None)), lows, highs, strict=True):
        spans = (f"{a:.3f} to {b:.3f}" for a, b in ((low, high), (each.min(), each.max())))
        row(name, float(each.mean()), *spans)


def microseconds(model, block):
    batches = np.split(block.inputs, range(2000, len(block), 2000))
    times = []
    for _ in range(9):
        started = time.process_time()
        for batch in batches:
            model.score(batch)
        times.append(time.process_time() - started)
    return np.median(times) / len(block) * 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.champion", description=__doc__)
    parser.add_argument("what", choices=["folds", "test"])
    parser.add_argument("data", type=Path, help="the ULB file")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    run = {"folds": folds, "test": test}[arguments.what]
    run(read_dataset(Source(arguments.data)), arguments.seeds)
