"""A result as one HTML page with plots. Needs the `dashboard` extra."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fraudstream.reports.figure import BLUE, GREEN, ORANGE, RED, SLATE, compact, plot
from fraudstream.reports.page import render
from fraudstream_console.loadtest.measurement import Measurement
from fraudstream_console.loadtest.result import LoadTestResult
from fraudstream_console.loadtest.table import audit_cells, step_cells, verdict
from fraudstream_producer.pacing import Seconds

SIZE = (4.6, 2.2)
POINTS = 300
FEW_POINTS = 20
COLOURS = {"p50": BLUE, "p99": ORANGE, "p99.9": GREEN, "max": SLATE}


def loadtest_page(result: LoadTestResult, setup: Mapping[str, object]) -> str:
    return render(
        "fraudstream_console.loadtest",
        "loadtest.html",
        result=result,
        setup={name: value for name, value in setup.items() if value is not None},
        verdict=verdict(result),
        steps=[step_cells(step) for step in result.steps],
        best=result.best and step_cells(result.best),
        audit=audit_cells(result),
        panels=_panels(result),
    )


def _panels(result: LoadTestResult) -> dict[str, str]:
    times, sent, committed, cpu, memory, own_cpu = np.array(result.samples).T
    origin = times[0]
    times = times - origin
    ticks = np.linspace(0, times[-1], int(np.clip(times[-1] * 2, 2, POINTS)))
    middles = (ticks[1:] + ticks[:-1]) / 2

    def per_second(counter: Seconds) -> Seconds:
        counted = np.interp(ticks, times, np.maximum.accumulate(counter))
        return np.diff(counted) / np.diff(ticks)

    panels = {}
    if timed := [step for step in result.steps if len(step.due)]:
        panels["Latency over time"] = latency_over_time(timed, origin, times[-1])
        panels["Latency by rate"] = latency_by_rate(timed, result.plan.max_p99)
    rates = {"sent": per_second(sent), "scored": per_second(committed)}
    panels["Throughput"] = over_time(middles, rates, "transactions a second")
    panels["Lag"] = over_time(times, {"lag": sent - committed}, "sent, not yet committed")
    cores = {"generator and subscriber": per_second(own_cpu)}
    if memory.any():
        cores["scorers"] = per_second(cpu)
    panels["CPU"] = over_time(middles, cores, "cores")
    if memory.any():
        panels["Scorers' memory"] = over_time(times, {"memory": memory / 1e6}, "MB")
    return panels


@plot(SIZE)
def over_time(axes: Axes, times: Seconds, lines: Mapping[str, Seconds], unit: str) -> None:
    for (label, values), colour in zip(lines.items(), [SLATE, BLUE][-len(lines) :], strict=True):
        axes.plot(times, values, color=colour, label=label)
    axes.set_xlim(0, times[-1])
    _finish(axes, "seconds", unit, legend=len(lines) > 1)


@plot(SIZE)
def latency_over_time(axes: Axes, steps: list[Measurement], origin: float, end: float) -> None:
    for step in steps:
        parts = max(1, min(POINTS // len(steps), len(step.due) // 20))
        times = [part.mean() - origin for part in np.array_split(step.due, parts)]
        latencies = np.array_split(step.latencies_ms, parts)
        named = step is steps[0]
        # The markers keep a step visible that has only one point, and so no line.
        line = partial(axes.plot, marker="o" if parts < FEW_POINTS else "", markersize=4)
        line(times, list(map(np.max, latencies)), color=SLATE, label="max" * named)
        line(times, list(map(np.median, latencies)), color=BLUE, label="p50" * named)
    axes.set_xlim(0, end)
    _finish(axes, "seconds; warm-up is left out", "ms", legend=True)


@plot(SIZE)
def latency_by_rate(axes: Axes, steps: list[Measurement], bound: float | None) -> None:
    for name, colour in COLOURS.items():
        points = [(step.offered_rate, step.latency_ms[name]) for step in steps]
        if known := sorted(point for point in points if point[1] is not None):
            axes.plot(*np.array(known).T, "o-", color=colour, label=name, markersize=4)
    if bound is not None:
        axes.axhline(bound, color=RED, linestyle=":", label="--max-p99")
    axes.set_xlim(0, 1.1 * max(step.offered_rate or 0 for step in steps))
    axes.xaxis.set_major_formatter(compact)
    _finish(axes, "offered transactions a second", "ms", legend=True)


def _finish(axes: Axes, across: str, up: str, *, legend: bool) -> None:
    axes.set(xlabel=across, ylabel=up, ylim=(0, 1.2 * axes.get_ylim()[1]))
    axes.yaxis.set_major_formatter(compact)
    if legend:
        axes.legend(frameon=False, ncols=5, loc="upper left", borderaxespad=0, columnspacing=1)
