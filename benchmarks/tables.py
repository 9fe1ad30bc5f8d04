"""A run's figures as Markdown."""

COSTS = {
    "Guarantee": "{guarantee}".format_map,
    "Rows": lambda row: ("first " if row["rows"] < row["of_rows"] else "") + f"{row['rows']:,}",
    "Runs": "{rounds}".format_map,
    "CPU µs a row": "{cpu_us:.2f}".format_map,
    "Lowest to highest": "{cpu_us_lowest:.2f} to {cpu_us_highest:.2f}".format_map,
    "Peak MB": "{megabytes:.0f}".format_map,
    "Other cores busy": "{others_busy:.0%}".format_map,
}
LATENCIES = {
    "Guarantee": "{guarantee}".format_map,
    "Commit interval, ms": lambda row: str(row["commit_ms"] or "each batch"),
    "Alerts": "{alerts:,}".format_map,
    "p50 ms": "{p50_ms:.1f}".format_map,
    "p99 ms": "{p99_ms:.1f}".format_map,
    "Max ms": "{max_ms:.1f}".format_map,
    "Sweep (interval: p99)": lambda row: ", ".join(
        f"{interval}: {p99:.1f}" for interval, p99 in row["sweep"].items()
    ),
    "Sent late, p99 ms": "{sent_late_p99_ms:.1f}".format_map,
    "Own core busy": "{core_share:.0%}".format_map,
    "Other cores busy": "{others_busy:.0%}".format_map,
}
MEMORY = {
    "Rows": "{rows:,}".format_map,
    "Peak MB": "{megabytes:.0f}".format_map,
    "With 10x the rows": "{tenfold:.0f}".format_map,
}
CARDS = {
    "Cards": "{cards:,}".format_map,
    "Transactions": "{transactions:,}".format_map,
    "Resident bytes a transaction": "{resident:.0f}".format_map,
    "After recovery": "{resident_recovered:.0f}".format_map,
    "Peak MB": "{megabytes:.0f}".format_map,
    "State topic, bytes a transaction": "{stored:.0f}".format_map,
    "Before compaction": "{written:.0f}".format_map,
    "Seconds to recover": "{recovery_seconds:.1f}".format_map,
    "To start with no state": "{start_seconds:.1f}".format_map,
}
TABLES = {
    "scoring": ("Scoring a backlog", COSTS),
    "history": ("Scoring with each card's history", COSTS | {"Rows": "{rows:,}".format_map}),
    "release": ("Against version 0.1.0", COSTS | {"Rows": "{rows:,}".format_map}),
    "cards": ("Many synthetic cards", CARDS),
    "latency": ("Latency at 10,000 a second", LATENCIES),
    "replay": ("Replaying a file", COSTS | {"Elapsed µs a row": "{wall_us:.2f}".format_map}),
    "memory": ("Memory", MEMORY),
    "idle": ("Idling", {"Share of a core": "{core_share:.2%}".format_map}),
}
VERDICTS = {True: "met", False: "**missed**", None: ""}


def markdown(run):
    parts = [run["hardware"]]
    if targets := run["targets"]:
        parts.append(table(["Measure", "Target", "Measured", "Result"], map(verdict, targets)))
    for measure, (title, columns) in TABLES.items():
        if rows := run["results"].get(measure):
            lines = [[row["name"], *cells(row, columns)] for row in rows.values()]
            parts += [f"### {title}", table(["Contender", *columns], lines)]
    return "\n\n".join(parts) + "\n"


def verdict(target):
    measured = "not measured" if target["value"] is None else "{value:.2f}{unit}".format_map(target)
    return [target["measure"], target["target"], measured, VERDICTS[target["met"]]]


def has_figures(row):
    return not row.keys() & {"failed", "skipped"}


def cells(row, columns):
    if not has_figures(row):
        why = "failed" if "failed" in row else "skipped"
        return [f"{why}: {row[why].splitlines()[0]}", *[""] * (len(columns) - 1)]
    return [cell(row) for cell in columns.values()]


def table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])
