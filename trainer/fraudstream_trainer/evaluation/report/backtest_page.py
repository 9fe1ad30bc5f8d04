"""The report of a backtest: its plots, and what the template needs."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fraudstream.batch.time_range import DAY
from fraudstream.pipeline.rules.results import Flags
from fraudstream.reports.descriptions import WORDING, drift_fields
from fraudstream.reports.figure import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    RED,
    SLATE,
    compact,
    plot,
)
from fraudstream.reports.page import render
from fraudstream_trainer.evaluation import text_tables
from fraudstream_trainer.evaluation.decision_tables import RuleFigures
from fraudstream_trainer.evaluation.metrics import Sweep
from fraudstream_trainer.evaluation.paired import Difference
from fraudstream_trainer.evaluation.results import Backtest
from fraudstream_trainer.evaluation.scored_rows import ScoredRows

SETUP_COLOURS = (BLUE, ORANGE, GREEN, RED, INK, "#7b52ab")
VERDICT_COLOURS = {"better": GREEN, "worse": RED, "same": SLATE, "not clear": SLATE}
SIZE = (4.5, 2.5)
MOST_POINTS = 300
MOST_RULES_DRAWN = 15
LONGEST_LABEL = 28


def backtest_page(backtest: Backtest) -> str:
    rows = backtest.judged[0]
    times = rows.times if len(rows) else None
    span = None if times is None else [_moment(backtest, t) for t in (times.min(), times.max())]
    return render(
        __package__,
        "backtest.html",
        backtest=backtest,
        file_name=Path(backtest.table_name).name,
        span=span,
        legend={f"set-up {at + 1}": SETUP_COLOURS[at] for at in range(len(backtest.judged))},
        rule_legend={"frauds that only it caught": GREEN, "genuine stopped": ORANGE},
        tables=text_tables,
        drift_fields=drift_fields,
        intervals=intervals,
        precision_recall=precision_recall,
        frauds_by_time=frauds_by_time,
        false_alerts_by_time=false_alerts_by_time,
        rule_bars=rule_bars,
    )


@plot((4.5, 1.9), (1.2, 0.42, 0.16, 0.1))
def intervals(axes: Axes, found: dict[str, Difference]) -> None:
    shares = {name: each for name, each in found.items() if name != "amount_caught"}
    for row, each in enumerate(shares.values()):
        axes.plot(each.interval, [row, row], color=VERDICT_COLOURS[each.verdict], lw=2)
        axes.plot(each.difference, row, "o", ms=4.5, color=VERDICT_COLOURS[each.verdict])
    axes.axvline(0, color=INK, lw=0.8)
    axes.set_yticks(range(len(shares)), [WORDING[name][0] for name in shares])
    axes.set(ylim=(len(shares) - 0.4, -0.6), xlabel="Difference from set-up 1")


@plot(SIZE)
def precision_recall(axes: Axes, backtest: Backtest) -> None:
    for rows, each, colour in zip(
        backtest.judged, backtest.evaluations, SETUP_COLOURS, strict=False
    ):
        sweep = Sweep.of(rows.frauds, rows.scores).corners()
        every = -(-len(sweep.scores) // MOST_POINTS)
        recall, precision = (values[::-every][::-1] for values in (sweep.recall, sweep.precision))
        points = np.r_[0, recall], np.r_[precision[0], precision]
        axes.plot(*points, drawstyle="steps-pre", color=colour, lw=_line_width(colour))
        if each.figures["precision"] is not None:
            point = np.array([each.figures["recall"], each.figures["precision"]])
            axes.plot(*point, "o", ms=7, color=colour, mec="white", zorder=3, clip_on=False)
    axes.set(xlim=(0, 1.02), ylim=(0, 1.04), xlabel="Recall", ylabel="Precision")


@plot(SIZE)
def frauds_by_time(axes: Axes, backtest: Backtest) -> None:
    _by_time(axes, backtest, lambda rows: rows.frauds & rows.alerts, backtest.judged[0].frauds)


@plot(SIZE)
def false_alerts_by_time(axes: Axes, backtest: Backtest) -> None:
    _by_time(axes, backtest, lambda rows: ~rows.frauds & rows.alerts)


def rule_bars(rules: Sequence[RuleFigures]) -> str | None:
    """The rules that change most, among those that raise alerts."""
    counts = {r.name: (r.frauds_only_it_caught or 0, r.genuine_stopped or 0) for r in rules}
    names = sorted((name for name in counts if any(counts[name])), key=counts.__getitem__)
    names = names[-MOST_RULES_DRAWN:]

    @plot((9.0, 0.6 + 0.3 * len(names)), (1.9, 0.42, 0.16, 0.1))
    def draw(axes: Axes) -> None:
        for column, (shift, colour) in enumerate(((0.18, GREEN), (-0.18, ORANGE))):
            widths = [counts[name][column] for name in names]
            bars = axes.barh(np.arange(len(names)) + shift, widths, 0.34, color=colour)
            axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=7)
        axes.set_yticks(range(len(names)), [name[:LONGEST_LABEL] for name in names])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.xaxis.set_major_formatter(compact)
        axes.set(xlabel="Transactions", xmargin=0.08)

    return draw() if names else None


def _by_time(
    axes: Axes,
    backtest: Backtest,
    counted: Callable[[ScoredRows], Flags],
    background: Flags | None = None,
) -> None:
    times = backtest.judged[0].times
    assert times is not None
    days = np.ptp(times) / DAY
    step, unit = (3600, "hour") if days < 4 else (DAY, "day") if days < 400 else (7 * DAY, "week")
    start = times.min() // step * step
    edges = np.arange((times.max() - start) // step + 2)
    bins = ((times - start) // step).astype(np.intp)
    if background is not None:
        axes.stairs(np.bincount(bins, background), edges, fill=True, color=GREY)
    for rows, colour in zip(backtest.judged, SETUP_COLOURS, strict=False):
        axes.stairs(
            np.bincount(bins, counted(rows)),
            edges,
            baseline=None,
            color=colour,
            lw=_line_width(colour),
        )
    style = "%d %b %H:%M" if unit == "hour" else "%d %b %Y"
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(lambda at, _: _moment(backtest, start + at * step, style))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(compact)
    axes.set(ylim=(0, max(1, axes.get_ylim()[1])), ylabel=f"In each {unit}")


def _line_width(colour: str) -> float:
    """The first set-up stays visible where another one draws the same line."""
    return 3.0 if colour == SETUP_COLOURS[0] else 1.2


def _moment(backtest: Backtest, seconds: float, style: str = "%Y-%m-%d %H:%M UTC") -> str:
    if backtest.has_calendar:
        return datetime.fromtimestamp(seconds, UTC).strftime(style)
    return f"{seconds:,.0f} s"
