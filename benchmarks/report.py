"""Keeps a run's figures on disk as they come, and puts those of a full run into the docs."""

import json
import os
import platform
import re
import sys
import time
from pathlib import Path

import psutil

from benchmarks.tables import TABLES, cells, has_figures, markdown

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "performance.md"


class Report:
    """`results.json` and `results.md`. With `keep`, earlier figures stay until redone."""

    def __init__(self, folder, keep, rows, rounds, targets):
        self._targets = targets
        self._size = {"of_rows": rows, "rounds": rounds}
        folder.mkdir(parents=True, exist_ok=True)
        self._json, self._markdown = folder / "results.json", folder / "results.md"
        self._began = time.monotonic()
        self.run = {"hardware": hardware(), "results": {}}
        if keep and self._json.exists():
            self.run["results"] = json.loads(self._json.read_text())["results"]
        self._save()

    def add(self, measure, contender, figures):
        row = {"name": contender.name, "guarantee": contender.guarantee} | self._size | figures
        self.run["results"].setdefault(measure, {})[contender.key] = row
        self._save()
        shown = figures
        if has_figures(figures):
            columns = TABLES[measure][1]
            shown = dict(zip(columns, cells(row, columns), strict=True))
        details = "; ".join(f"{name}: {value}" for name, value in shown.items())
        elapsed = time.monotonic() - self._began
        print(f"[{elapsed:4.0f} s] {measure}, {contender.name}. {details}", file=sys.stderr)

    def rows(self):
        return [row for measure in self.run["results"].values() for row in measure.values()]

    def failed(self):
        return any("failed" in row for row in self.rows())

    def is_full(self, rows, rounds):
        """Whether every target is measured, and every figure is of a run this large."""
        if not self.rows() or any(target["met"] is None for target in self.run["targets"]):
            return False
        return all(
            has_figures(row) and row["of_rows"] >= rows and row["rounds"] >= rounds
            for row in self.rows()
        )

    def publish(self, section):
        begin, end = (f"<!-- make {section}: {edge} -->" for edge in ("begin", "end"))
        before, rest = PAGE.read_text().split(begin)
        PAGE.write_text(f"{before}{begin}\n{markdown(self.run)}{end}{rest.split(end)[1]}")

    def _save(self):
        self.run["targets"] = [target.judged(self.run["results"]) for target in self._targets]
        self._json.write_text(json.dumps(self.run, indent=1) + "\n")
        self._markdown.write_text(markdown(self.run))


def hardware():
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {os.cpu_count()} cores of {named[1] if named else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}."
    )
