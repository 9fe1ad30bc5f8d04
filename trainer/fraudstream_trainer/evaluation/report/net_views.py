"""How a neural network is built, and how its training went."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from fraudstream.reports.figure import BLUE, INK, ORANGE, plot
from fraudstream_trainer.models import LayerInfo

HALF_WIDTH, HALF_HEIGHT = 1.0, 0.3
"""Of a layer's box, where the layers stand 1 apart."""


def diagram(layers: Sequence[LayerInfo]) -> str:
    """The layers from top to bottom; a connection that skips some runs down the side."""
    row_of = {layer.name: row for row, layer in enumerate(layers)}
    links = [(row_of[source], row) for row, layer in enumerate(layers) for source in layer.sources]
    skips = sorted((link for link in links if link[1] - link[0] > 1), key=lambda s: s[1] - s[0])
    arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "lw": 0.9, "mutation_scale": 7}

    @plot((3.0, 0.1 + 0.3 * len(layers)), (0.05, 0.05, 0.05, 0.05))
    def draw(axes: Axes) -> None:
        def point(start: tuple[float, float], end: tuple[float, float], colour: str) -> None:
            axes.annotate("", end, start, arrowprops={**arrow, "color": colour})

        for row, layer in enumerate(layers):
            corner, size = (-HALF_WIDTH, row - HALF_HEIGHT), (2 * HALF_WIDTH, 2 * HALF_HEIGHT)
            axes.add_patch(FancyBboxPatch(corner, *size, "square,pad=0", fc="#e9f1fa", ec=BLUE))
            points = min(7.5, 270 / len(layer.description))  # a long one still fits its box
            axes.text(0, row, layer.description, ha="center", va="center", color=INK, size=points)
        for source, row in links:
            if row - source == 1:
                point((0, source + HALF_HEIGHT), (0, row - HALF_HEIGHT), INK)
        for lane, (source, row) in enumerate(skips, 1):
            side = HALF_WIDTH + 0.1 + 0.3 * lane / len(skips)
            start, end = source + 0.1, row - 0.1
            axes.plot([HALF_WIDTH, side, side], [start, start, end], color=ORANGE, lw=0.9)
            point((side, end), (HALF_WIDTH, end), ORANGE)
        axes.set(xlim=(-1.2, 1.5), ylim=(len(layers) - 0.5, -0.5))
        axes.set_axis_off()

    return draw()


@plot((3.6, 2.4), (0.75, 0.42, 0.16, 0.1))
def by_epoch(axes: Axes, epochs: dict[str, list[float]], measure: str) -> None:
    """`measure` is `loss` or `accuracy`."""
    for key, colour in ((measure, INK), (f"val_{measure}", BLUE)):
        values = epochs.get(key, [])
        axes.plot(range(1, len(values) + 1), values, "o-", ms=2.5, color=colour)
    axes.set(xlabel="Epoch", ylabel=measure.capitalize())
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.locator_params(axis="y", nbins=5)
