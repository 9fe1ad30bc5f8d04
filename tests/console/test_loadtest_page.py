"""The plots of a load test's report."""

from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

from fraudstream_console.loadtest.page import latency_over_time


def test_the_latency_of_a_short_test_is_visible():
    axes = Figure().subplots()
    step = SimpleNamespace(due=np.linspace(2, 7, 20), latencies_ms=np.full(20, 30.0))
    latency_over_time.__wrapped__(axes, [step], 0, 10)
    assert [(line.get_marker(), list(line.get_ydata())) for line in axes.lines] == [("o", [30])] * 2
