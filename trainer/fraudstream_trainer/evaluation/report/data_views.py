"""What the table looks like, by class, before any model has seen it."""

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from fraudstream.batch.batch import Batch
from fraudstream.reports.figure import RED, SLATE, WIDE, compact, percent, plot
from fraudstream_trainer.data.dataset import Dataset
from fraudstream_trainer.data.splits import Split

HOUR, DAY = 3600, 86400
BINS = 40
MOST_PLOTTED = 60
TAIL = 0.005
"""This share of each class, at each end, does not stretch a histogram's axis."""


@dataclass(frozen=True)
class Feature:
    name: str
    difference: float
    """The share of the two classes' histograms that does not overlap."""
    image: str


def all_rows(split: Split) -> Dataset:
    blocks = split.blocks.values()
    batch = Batch.concatenate([block.batch for block in blocks])
    return replace(split.training, batch=batch, inputs=np.vstack([b.inputs for b in blocks]))


def features(dataset: Dataset) -> list[Feature]:
    """The inputs by class, from those that tell the classes apart best."""
    found = []
    for name, values in zip(dataset.columns, dataset.inputs.T, strict=True):
        _, genuine, fraud = histograms = _histograms(values.astype(np.float64), dataset.labels)
        found.append((name, float(np.abs(genuine - fraud).sum() / 2), histograms))
    found.sort(key=itemgetter(1), reverse=True)
    return [Feature(name, apart, _feature(*drawn)) for name, apart, drawn in found[:MOST_PLOTTED]]


@plot(WIDE)
def over_time(axes: Axes, times: NDArray[np.float64], rows: NDArray[np.bool_], colour: str) -> None:
    """The `rows` of one class, on the time axis of all."""
    elapsed = times - times.min()
    unit, seconds = ("Days", DAY) if elapsed.max() > 5 * DAY else ("Hours", HOUR)
    counts, edges = np.histogram(elapsed[rows] / seconds, 48, (0, max(elapsed.max(), 1) / seconds))
    axes.stairs(counts, edges, fill=True, color=colour)
    axes.set(xlim=(0, edges[-1]), xlabel=f"{unit} since the first transaction")
    axes.set(ylabel="Transactions")
    axes.locator_params(axis="y", integer=True, nbins=5)
    axes.yaxis.set_major_formatter(compact)


@plot(WIDE)
def hour_of_day(axes: Axes, times: NDArray[np.float64], labels: NDArray[np.bool_]) -> None:
    edges = np.arange(25.0)
    _by_class(axes, edges, *_shares(times // HOUR % 24, labels, edges))
    axes.set(xticks=range(0, 25, 3), xlabel="Hour of day", ylabel="Share of the class")


@plot(WIDE)
def log_amount(axes: Axes, amounts: NDArray[np.float64], labels: NDArray[np.bool_]) -> None:
    _by_class(axes, *_histograms(_signed_log(amounts), labels))
    low, high = axes.get_xlim()
    decades = 10.0 ** np.arange(0, 39, 1 + int((high - low) / 7))
    marks = [mark for mark in (*-decades, 0, *decades) if low <= _signed_log(mark) <= high]
    axes.set_xticks(_signed_log(np.array(marks)), [f"{mark:,.0f}" for mark in marks])
    axes.set(xlabel="Amount, on a logarithmic scale", ylabel="Share of the class")


@plot((2.4, 1.35), (0.42, 0.24, 0.16, 0.08))
def _feature(
    axes: Axes, edges: NDArray[np.float64], genuine: NDArray[np.float64], fraud: NDArray[np.float64]
) -> None:
    _by_class(axes, edges, genuine, fraud)
    axes.locator_params(nbins=3)
    axes.xaxis.set_major_formatter(compact)


def _by_class(
    axes: Axes, edges: NDArray[np.float64], genuine: NDArray[np.float64], fraud: NDArray[np.float64]
) -> None:
    axes.stairs(genuine, edges, fill=True, color=SLATE)
    axes.stairs(fraud, edges, color=RED, lw=1.4)
    axes.set(xlim=(edges[0], edges[-1]))
    axes.yaxis.set_major_formatter(percent)


def _histograms(
    values: NDArray[np.float64], labels: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    ends = np.array([np.quantile(values[rows], [TAIL, 1 - TAIL]) for rows in (labels, ~labels)])
    low, high = ends.min(), ends.max()
    if low == high:
        room = max(abs(low) / 100, 1)
        low, high = low - room, high + room
    edges = np.linspace(low, high, BINS + 1)
    return edges, *_shares(values.clip(low, high), labels, edges)


def _shares(
    values: NDArray[np.float64], labels: NDArray[np.bool_], edges: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    genuine, fraud = (
        np.histogram(values[rows], edges)[0] / rows.sum() for rows in (~labels, labels)
    )
    return genuine, fraud


def _signed_log(amounts: Any) -> Any:
    """Refunds and zeros have a place too."""
    return np.sign(amounts) * np.log10(1 + np.abs(amounts))
