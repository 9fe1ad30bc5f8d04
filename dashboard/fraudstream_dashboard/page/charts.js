// Plotly reads markup in names and labels, so it is given numbers only: the legend is our own.

import { byId, fill } from "./elements.js";
import { moment } from "./figures.js";

const GRID = "#edf0f4";

function draw(id, traces, xaxis, yaxis) {
  const blank = !traces.some((trace) => trace.y.some((value) => value != null));
  byId(id).classList.toggle("blank", blank);
  if (blank) return;
  const axis = { fixedrange: true, gridcolor: GRID, zerolinecolor: "#c5ced8", automargin: true };
  const layout = {
    margin: { l: 44, r: 8, t: 6, b: 22 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: "#55616e" },
    showlegend: false,
    hovermode: "x",
    xaxis: { ...axis, showgrid: false, ...xaxis },
    yaxis: { ...axis, nticks: 5, ...yaxis },
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

function line(group, name, format, dash = "solid") {
  const y = group.series[name];
  const alone = (i) => y[i] != null && y[i - 1] == null && y[i + 1] == null;
  return {
    x: group.series.at.map((seconds) => new Date(seconds * 1000)),
    y,
    mode: "lines+markers",
    marker: { size: y.map((_, i) => (alone(i) ? 4 : 0)), opacity: 1, line: { width: 0 } },
    // An idle scorer reports its lag less often than there are points.
    connectgaps: name === "lag",
    line: { color: group.colour, width: dash === "solid" ? 2 : 1.3, dash },
    hovertemplate: `%{y:${format}}<extra></extra>`,
  };
}

function scoreBars(group, labels) {
  const total = group.scores.reduce((sum, each) => sum + each);
  return {
    type: "bar",
    x: labels,
    y: group.scores.map((each) => (each ? each / total : null)),
    customdata: group.scores,
    marker: { color: group.colour },
    hovertemplate: "%{y:.3~%} (%{customdata:,})<extra></extra>",
  };
}

export function drawCharts({ groups, now, score_edges }) {
  const first = Math.min(now - 60, ...groups.map((group) => group.series.at[0] ?? now));
  const range = [first, now].map((seconds) => new Date(seconds * 1000));
  const time = { type: "date", range, nticks: innerWidth < 600 ? 3 : 5, tickformat: "%H:%M:%S", hoverformat: "%Y-%m-%d %H:%M:%S", tickangle: 0 };
  fill("updated", `As of ${moment(now * 1000)}`);
  const liveOnTop = groups.toReversed();
  for (const name of ["rate", "lag"]) {
    const traces = liveOnTop.map((group) => line(group, name, ",.0f"));
    const top = Math.max(4, ...traces.flatMap((trace) => trace.y));
    draw(name, traces, time, { range: [-0.02 * top, 1.1 * top], tickformat: "~s" });
  }
  const latencies = liveOnTop.flatMap((group) => [
    line(group, "median", ".3~s"),
    line(group, "p99", ".3~s", "dot"),
  ]);
  draw("latency", latencies, time, { rangemode: "tozero", tickformat: "~s", ticksuffix: "s" });

  const edge = (value) => (value < 0.001 ? value.toExponential() : value);
  const labels = [...score_edges, 1].map((value) => `≤ ${edge(value)}`);
  const bars = groups.map((group) => scoreBars(group, labels));
  draw("scores", bars, { type: "category", tickangle: -55 }, { type: "log", dtick: 1, tickformat: "~p" });
}
