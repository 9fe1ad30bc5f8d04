"""A batch of Python rows, with a small validation that stands in for the real one."""

import re
from datetime import UTC, datetime

import pyarrow as pa

from fraudstream import expressions

TYPES = {"number": pa.float64(), "time": pa.float64(), "boolean": pa.bool_()}


def read(value, kind):
    if value is None:
        return None
    if kind in ("text", "id"):
        text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
        return re.sub(r" |\.0$", "", text) if kind == "id" else text
    if kind == "boolean":
        return {"true": True, "false": False, "1": True, "0": False}.get(read(value, "id").lower())
    try:
        if kind == "time" and isinstance(value, str):
            return datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp()
        return float(value) / (1000 if kind == "time" and value > 1e11 else 1)
    except ValueError:
        return None


def typed(values, kind):
    """A slice of a longer array, because slices have an offset that is easy to forget."""
    values = [None, *(read(value, kind) for value in values)]
    return pa.array(values, TYPES.get(kind, pa.string()))[1:]


def convert(array, kind):
    return typed(array.to_pylist(), kind)


class Rows:
    convert = staticmethod(convert)

    def __init__(self, rows, windows=None, lists=None):
        self.rows, self.windows, self.lists, self.asked = rows, windows, lists, []

    def __len__(self):
        return len(self.rows)

    def column(self, path, kind):
        self.asked.append((path, kind))
        values = self.rows
        for key in path:
            values = [v.get(key) if isinstance(v, dict) else v[key] if v else None for v in values]
        return values if kind == "any" else typed(values, kind)

    def window(self, call):
        self.asked.append(call.text)
        return typed(self.windows[call.text], call.kind)

    def in_list(self, name, ids):
        self.asked.append(name)
        return pa.array([each in self.lists[name] for each in ids.to_pylist()], pa.bool_())


def parse(text, **options):
    return expressions.parse(text, convert, **options)


def evaluate(text, rows, **options):
    [values] = expressions.Evaluator([parse(text, **options)]).evaluate(Rows(rows))
    return values.to_pylist()
