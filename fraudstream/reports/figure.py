"""Draws a plot in the reports' style, as an image that lives inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

BLUE, ORANGE, GREEN, RED = "#1f66b0", "#d9630f", "#1a8a6a", "#c0263d"
INK, SLATE, GREY = "#1d2733", "#a9b6c4", "#cdd3da"

STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fraudstream",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a95a1",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff2",
    "lines.linewidth": 1.5,
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), "#55616e"),
}

PANEL = (3.0, 2.2)
WIDE = (6.0, 2.4)
MARGINS = (0.62, 0.42, 0.16, 0.1)
"""Left, bottom, right and top, in inches. Fixed, so that panels side by side line up."""

Arguments = ParamSpec("Arguments")


def plot(
    size: tuple[float, float] = PANEL, margins: tuple[float, float, float, float] = MARGINS
) -> Callable[[Callable[Concatenate[Axes, Arguments], None]], Callable[Arguments, str]]:
    """Turn `draw(axes, ...)` into `draw(...)`, which returns the `src` of an image."""
    (width, height), (left, bottom, right, top) = size, margins

    def decorate(draw: Callable[Concatenate[Axes, Arguments], None]) -> Callable[Arguments, str]:
        @wraps(draw)
        def image(*args: Arguments.args, **kwargs: Arguments.kwargs) -> str:
            svg = io.BytesIO()
            with matplotlib.rc_context(STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from font")
                figure = Figure(size)
                figure.subplots_adjust(
                    left / width, bottom / height, 1 - right / width, 1 - top / height
                )
                draw(figure.subplots(), *args, **kwargs)
                figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

        return image

    return decorate


def compact(value: float, position: float) -> str:
    """A tick's label that fits the margin, such as 25k for 25,000."""
    for unit, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= unit:
            return f"{value / unit:g}{letter}"
    return f"{value:g}"


def percent(share: float, position: float) -> str:
    return f"{100 * share:g}%"


def label_decades(axis: Axis, label: Callable[[float, float], str]) -> None:
    """Label a logarithmic axis in plain text; matplotlib's own labels need mathtext."""
    axis.set_major_locator(LogLocator(numticks=5))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(label)
