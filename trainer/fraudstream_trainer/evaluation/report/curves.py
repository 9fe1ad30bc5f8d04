"""How well the models score: a small panel for each model, on axes that all panels share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from fraudstream.reports.figure import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    compact,
    label_decades,
    percent,
    plot,
)
from fraudstream_trainer.evaluation.comparison import BlockEvaluation, ComparedModel
from fraudstream_trainer.evaluation.metrics import Sweep, f_score

BLOCK_COLOURS = {"validation": BLUE, "test": ORANGE}
MIN_PROBABILITY = 1e-4
THRESHOLDS = np.union1d(np.geomspace(MIN_PROBABILITY, 1, 120), np.linspace(0.1, 1, 46))
CALIBRATION_EDGES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.7)
LEAST_FRAUDS_A_BAND = 4
MOST_POINTS = 300

USUAL_REVIEW_COST = 5.0
REVIEWS_PER_MISS = 20.0


@dataclass(frozen=True)
class Costs:
    """An alert costs `review`. A missed fraud costs its amount, or else `REVIEWS_PER_MISS`."""

    review: float

    @classmethod
    def assumed(cls, entry: ComparedModel) -> Self:
        if entry.evaluations["validation"].block.amounts is None:
            return cls(1.0)
        return cls(entry.card.review_cost or USUAL_REVIEW_COST)

    def per_10000(
        self, evaluation: BlockEvaluation, thresholds: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        block = evaluation.block
        amounts = np.full(len(block), REVIEWS_PER_MISS) if block.amounts is None else block.amounts
        order = np.argsort(evaluation.scores)
        unreviewed = np.searchsorted(evaluation.scores[order], thresholds)
        missed = np.r_[0, np.nancumsum((amounts * block.labels)[order])][unreviewed]
        total: NDArray[np.float64] = missed + self.review * (len(block) - unreviewed)
        return total * 10_000 / len(block)

    def without_alerts(self, evaluation: BlockEvaluation) -> float:
        return float(self.per_10000(evaluation, np.array([np.inf]))[0])


def ranking(entries: Sequence[ComparedModel]) -> str:
    @plot((9.0, 0.6 + 0.3 * len(entries)), (1.4, 0.42, 0.16, 0.1))
    def draw(axes: Axes) -> None:
        for row, entry in enumerate(entries):
            for place, (block, evaluation) in enumerate(entry.evaluations.items()):
                level = row + 0.3 * (place - (len(entry.evaluations) - 1) / 2)
                colour = BLOCK_COLOURS[block]
                axes.plot(evaluation.intervals["average_precision"], [level, level], color=colour)
                axes.plot(evaluation.sweep.average_precision(), level, "o", ms=4.5, color=colour)
        axes.set_yticks(range(len(entries)), [entry.name for entry in entries])
        axes.set_xlim(max(axes.get_xlim()[0] - 0.05, 0), 1.005)
        axes.set(ylim=(len(entries) - 0.4, -0.6), xlabel="Average precision")

    return draw()


@plot()
def precision_recall(axes: Axes, entry: ComparedModel, field: Sequence[ComparedModel]) -> None:
    def curve(sweep: Sweep, colour: str, width: float) -> None:
        every = -(-len(sweep.scores) // MOST_POINTS)
        recall, precision = (values[::-every][::-1] for values in (sweep.recall, sweep.precision))
        points = np.r_[0, recall], np.r_[precision[0], precision]
        axes.plot(*points, drawstyle="steps-pre", color=colour, lw=width)

    for other in field:
        curve(other.evaluations["validation"].sweep, GREY, 0.6)
    for block, evaluation in reversed(entry.evaluations.items()):
        colour, figures = BLOCK_COLOURS[block], evaluation.figures
        curve(evaluation.sweep, colour, 1.5)
        if figures["precision"] is not None:
            point = np.array([figures["recall"], figures["precision"]])
            axes.plot(*point, "o", color=colour, mec="white", zorder=3)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.04), xlabel="Recall", ylabel="Precision")


def reliability(
    labels: NDArray[np.bool_], scores: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each band of scores: its mean score, and its share of frauds.

    A band that promises too few frauds to be judged is joined to its neighbour.
    """
    band = np.digitize(scores, CALIBRATION_EDGES)
    promised = np.bincount(band, scores)
    starts = [0]
    for start in range(1, len(promised)):
        if min(promised[starts[-1] : start].sum(), promised[start:].sum()) >= LEAST_FRAUDS_A_BAND:
            starts.append(start)
    rows = np.add.reduceat(np.bincount(band), starts)
    found = np.add.reduceat(np.bincount(band, labels), starts)
    return np.add.reduceat(promised, starts) / rows, found / rows


@plot()
def calibration(axes: Axes, entry: ComparedModel) -> None:
    _probability_axis(axes, "Score")
    axes.set(yscale="log", ylim=axes.get_xlim(), ylabel="Share that was fraud")
    label_decades(axes.yaxis, percent)
    axes.plot([MIN_PROBABILITY, 1], [MIN_PROBABILITY, 1], color=GREY)
    for block, evaluation in reversed(entry.evaluations.items()):
        points = np.maximum(
            reliability(evaluation.block.labels, evaluation.scores), MIN_PROBABILITY
        )
        axes.plot(*points, "o-", ms=3.5, lw=1, color=BLOCK_COLOURS[block])


@plot()
def threshold_sweep(axes: Axes, entry: ComparedModel) -> None:
    evaluation = entry.evaluations["validation"]
    sweep = Sweep.of(evaluation.block.labels, evaluation.scores)
    steps = np.searchsorted(-sweep.scores, -THRESHOLDS, side="right") - 1
    f2 = f_score(2, sweep.caught, sweep.false_alerts, float(sweep.caught[-1]))
    for values, colour in ((sweep.precision, GREEN), (sweep.recall, INK), (f2, BLUE)):
        axes.plot(THRESHOLDS[steps >= 0], values[steps[steps >= 0]], color=colour, lw=1.2)
    axes.set(ylim=(0, 1.04))
    _threshold_axis(axes, entry)


@plot()
def cost(axes: Axes, entry: ComparedModel, costs: Costs) -> None:
    idle = {
        block: costs.without_alerts(evaluation) for block, evaluation in entry.evaluations.items()
    }
    for block, evaluation in reversed(entry.evaluations.items()):
        colour = BLOCK_COLOURS[block]
        axes.plot(THRESHOLDS, costs.per_10000(evaluation, THRESHOLDS), color=colour)
        axes.axhline(idle[block], color=colour, lw=0.8, ls=":")
    axes.set(ylim=(0, 1.3 * max(*idle.values(), costs.review)), ylabel="Cost per 10,000")
    axes.yaxis.set_major_formatter(compact)
    _threshold_axis(axes, entry)


def _threshold_axis(axes: Axes, entry: ComparedModel) -> None:
    _probability_axis(axes, "Threshold")
    if entry.card.review_cost is None:
        axes.axvline(max(entry.card.threshold, MIN_PROBABILITY), color=INK, lw=0.8, ls="--")


def _probability_axis(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlim=(0.8 * MIN_PROBABILITY, 1.25), xlabel=label)
    label_decades(axes.xaxis, percent)
