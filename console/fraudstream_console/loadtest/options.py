"""The options that say what a load test sends, passed as one `plan`."""

import functools
from typing import Any

import click

from fraudstream.errors import UsageError
from fraudstream_console.loadtest.plan import Caps, LoadPlan
from fraudstream_console.options.common import Command

DEFAULT_RATE = 5000.0
FIXED_SECONDS, STEP_SECONDS = 20, 10
"""The first is long enough for p99.9 at the default rate."""


class Number(click.FloatRange):
    """Unlike click's own range, it refuses `nan` and `inf`."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not abs(number) < 1e12:
            self.fail(f"{value} is not a usable number.", param, ctx)
        return number


RATE = Number(min=1)
POSITIVE = Number(min=0, min_open=True)


def parse_steps(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[float, ...]:
    return () if text is None else tuple(RATE(rate, parameter, context) for rate in text.split(","))


def plan_options(command: Command) -> Command:
    @click.option("--rate", type=RATE, help=f"Transactions a second.  [default: {DEFAULT_RATE:g}]")
    @click.option("--steps", metavar="N,N,...", callback=parse_steps, help="These rates in turn.")
    @click.option(
        "--backlog",
        type=click.IntRange(1, 10**9),
        metavar="N",
        help="Send N, then start the scorers and time the drain.",
    )
    @click.option(
        "--find-max",
        is_flag=True,
        help="Search from --rate for the highest rate that keeps p99 within --max-p99.",
    )
    @click.option(
        "--duration",
        type=Number(min=0.5),
        help=f"Seconds at each rate.  [default: {FIXED_SECONDS}; {STEP_SECONDS} for several]",
    )
    @click.option(
        "--warm-up", type=Number(min=0), default=2, help="Seconds to send before measuring."
    )
    @click.option(
        "--alert-share",
        type=Number(0, 1),
        help="The share of rows that alert. By default, enough to measure the percentiles.",
    )
    @click.option("--max-p99", type=POSITIVE, metavar="MS", help="Exit 1 if p99 is higher.")
    @click.option("--min-rate", type=POSITIVE, help="Exit 1 if fewer are scored a second.")
    @click.option("--cap-rate", type=RATE, default=200_000, help="Never send faster.")
    @click.option("--cap-mb", type=POSITIVE, default=5000, help="Never send more.")
    @click.option("--cap-seconds", type=POSITIVE, default=600, help="Never send for longer.")
    @functools.wraps(command)
    def with_plan(
        rate: float | None,
        steps: tuple[float, ...],
        backlog: int | None,
        find_max: bool,
        duration: float | None,
        **options: Any,
    ) -> Any:
        if sum(map(bool, (steps, backlog, find_max or rate))) > 1:
            raise UsageError("give one mode: --steps, --backlog, or --rate and --find-max")
        if find_max and options["max_p99"] is None:
            raise UsageError("--find-max needs a bound on latency: give --max-p99 MS")
        if backlog and options["max_p99"] is not None:
            raise UsageError("--backlog measures no latency: give --min-rate in place of --max-p99")
        plan = LoadPlan(
            "backlog" if backlog else "find-max" if find_max else "steps" if steps else "fixed",
            rates=steps or (rate or DEFAULT_RATE,),
            duration=duration or (STEP_SECONDS if steps or find_max else FIXED_SECONDS),
            backlog=backlog,
            caps=Caps(*(options.pop(f"cap_{name}") for name in ("rate", "mb", "seconds"))),
            **{
                name: options.pop(name)
                for name in ("warm_up", "alert_share", "max_p99", "min_rate")
            },
        )
        return command(plan=plan, **options)

    return with_plan
