"""A result as rows of text, for the terminal and the page."""

from dataclasses import asdict

from fraudstream_console.loadtest.measurement import Measurement
from fraudstream_console.loadtest.result import LoadTestResult
from fraudstream_console.printing.tables import table_lines


def step_cells(step: Measurement) -> dict[str, str]:
    return {
        "offered/s": _cell(step.offered_rate, ",.0f"),
        "scored/s": _cell(step.rate, ",.0f"),
        **{f"{name} ms": _cell(value, ",.1f") for name, value in step.latency_ms.items()},
        "samples": _cell(len(step.latencies_ms), ","),
        "alerting": _cell(step.alert_share, ".2%"),
        "max lag": _cell(step.max_lag, ","),
        "CPU": _cell(step.cpu_cores, ".0%"),
        "MB": _cell(step.memory_mb, ",.0f"),
    }


def audit_cells(result: LoadTestResult) -> dict[str, str]:
    counts = asdict(result.audit)
    return {name.replace("_", " "): _cell(count, ",") for name, count in counts.items()}


def verdict(result: LoadTestResult) -> str:
    if result.failures():
        return "Failed"
    if result.max_rate is not None:
        return (
            f"Passed: p99 stays within {result.plan.max_p99:g} ms "
            f"up to {result.max_rate:,.0f} a second"
        )
    return "Passed: every transaction scored, and every alert seen once"


def result_lines(result: LoadTestResult) -> list[str]:
    steps = _aligned([step_cells(step) for step in result.steps])
    return [*steps, "", *_aligned([audit_cells(result)]), "", verdict(result)]


def _aligned(rows: list[dict[str, str]]) -> list[str]:
    return table_lines([list(rows[0]), *(list(row.values()) for row in rows)], align_right=True)


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
