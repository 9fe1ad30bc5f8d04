"""Puts a model's card and quality figures into words."""

from collections.abc import Iterator

from fraudstream.batch.schema import Column, Schema
from fraudstream.batch.times import shown_time
from fraudstream.features.spec import DAY, HistorySpec, WindowSpec, spelt
from fraudstream.model.card import BlockSummary, Candidate, Figures, ModelCard
from fraudstream.monitoring.drift import FEWEST_ROWS, MOVED, Drift

IMPORTANT_FEATURES = 5

Fields = dict[str, str | tuple[str, ...]]
"""Lines by their titles. A tuple holds figures, one for each block of rows."""

WORDING = {
    "transactions": ("transactions", ","),
    "frauds": ("frauds", ","),
    "alerts": ("alerts", ","),
    "frauds_caught": ("frauds caught", ","),
    "frauds_missed": ("frauds missed", ","),
    "false_alerts": ("false alerts", ","),
    "precision": ("precision", ".3f"),
    "recall": ("recall", ".3f"),
    "f1": ("F1", ".3f"),
    "f2": ("F2", ".3f"),
    "average_precision": ("average precision", ".3f"),
    "roc_auc": ("ROC-AUC", ".3f"),
    "recall_at_1pct_fpr": ("recall at 1% false positives", ".3f"),
    "amount_caught": ("amount caught", ",.2f"),
    "amount_missed": ("amount missed", ",.2f"),
}


def model_fields(card: ModelCard) -> Fields:
    threshold = (
        f"{card.threshold:.6g}" if card.review_cost is None else f"{card.review_cost:g} / amount"
    )
    return {
        "model": f"{card.name} {card.version}",
        "threshold": f"{threshold} ({card.threshold_policy})",
    }


def figure_fields(*blocks: Figures) -> Fields:
    """A line for each figure, with a column for each block of rows."""
    return {
        name: tuple(_cell(block.get(key), style) for block in blocks)
        for key, (name, style) in WORDING.items()
    }


def drift_fields(drift: Drift | None) -> Fields:
    if drift is None:
        return {"drift": f"not measured, because that needs at least {FEWEST_ROWS} rows"}
    moved = ", ".join(f"{name} ({drift.inputs[name]:.2f})" for name in drift.moved[:8])
    more = f" and {len(drift.moved) - 8} more" if len(drift.moved) > 8 else ""
    return {
        "drift of the inputs": f"{drift.overall:.2f} on average. "
        f"An input has drifted if its own value is {MOVED} or more.",
        "drift of the scores": f"{drift.score:.2f}",
        "inputs that drifted": moved + more or "none",
    }


def card_fields(card: ModelCard) -> Fields:
    training = card.training
    roles = {role: getattr(card.roles, role) for role in ("label", "time", "amount", "id")}
    return {
        **model_fields(card),
        **schema_fields(card.features),
        **({"derived features": ", ".join(card.derived.expressions)} if card.derived else {}),
        **({"history": history_in_words(card.history)} if card.history else {}),
        "roles": ", ".join(f"{role} {column}" for role, column in roles.items() if column),
        "learnt from": f"{training.rows:,} rows with {training.frauds:,} frauds "
        f"({training.split} split, seed {training.seed})",
        **candidate_fields(training.candidates),
        **(
            {"notes": "; ".join(note.rstrip(".") for note in training.notes)}
            if training.notes
            else {}
        ),
        "quality": tuple(card.metrics),
        **figure_fields(*card.metrics.values()),
        **dict(_result_lines(card)),
        **_importance_fields(card),
        **({"warning": training.shortcoming} if training.shortcoming else {}),
    }


def _result_lines(card: ModelCard) -> Iterator[tuple[str, str]]:
    """Put the last block's figures into sentences. That is the test block, if there is one."""
    name = next(reversed(card.metrics), "")
    figures, block = card.metrics.get(name, {}), card.blocks.get(name)
    if block and (period := _period(card, block)):
        yield f"{name} period", period
    if (precision := figures.get("average_precision")) is not None:
        interval = block.intervals.get("average_precision") if block else None
        spread = " (95% interval {:.3f} to {:.3f})".format(*interval) if interval else ""
        yield f"{name} result", f"average precision {precision:.3f}{spread}"
        chance = (figures.get("frauds") or 0) / (figures.get("transactions") or 1)
        baselines = f"{chance:.2g} by chance"
        if block and block.average_precision_of_amount is not None:
            baselines = f"{block.average_precision_of_amount:.3f} by the amount alone, {baselines}"
        yield "baselines", baselines
    if block and block.alerts_per_day is not None:
        cards = "" if block.cards_per_day is None else f" on {block.cards_per_day:,.1f} cards"
        words = f"{block.alerts_per_day:,.1f} alerts{cards} a day"
        if figures.get("precision") is not None and figures.get("recall") is not None:
            words += (
                f"; {figures['precision']:.0%} of the alerts are frauds, "
                f"and they catch {figures['recall']:.0%} of all frauds"
            )
        yield "at this threshold", words


def _period(card: ModelCard, block: BlockSummary) -> str | None:
    first, last = block.first_time, block.last_time
    if first is None or last is None:
        return None
    words = f"{card.roles.time} {first:,.0f} to {last:,.0f}"
    if card.features.clock is not None:
        start, end = ((shown_time(each) or "")[:16].replace("T", " ") for each in (first, last))
        words = f"{start} to {end} UTC"
    if card.training.split != "time":
        return f"a random sample from {words}"
    return words if block.alerts_per_day is None else f"{words} ({(last - first) / DAY:,.2f} days)"


def _importance_fields(card: ModelCard) -> Fields:
    largest = list(card.training.importances.items())[:IMPORTANT_FEATURES]
    words = ", ".join(f"{name} ({share:.0%})" for name, share in largest)
    return {"most important": words} if words else {}


def candidate_fields(candidates: tuple[Candidate, ...]) -> dict[str, str]:
    return {
        f"tried {each.name}": f"average precision {each.average_precision:.3f} and log loss "
        f"{each.log_loss:.3g} on the validation rows{', chosen' if each.chosen else ''}"
        for each in candidates
    }


def schema_fields(schema: Schema) -> dict[str, str]:
    """A line for each kind of column that the model reads."""
    if schema.plain and schema.columns:
        return {"inputs": ", ".join(schema.names)}
    titles = {"number": "numbers", "boolean": "booleans", "category": "categories", "time": "time"}
    lines: dict[str, list[str]] = {}
    for column in sorted(schema.columns, key=lambda c: (list(titles).index(c.kind), c.optional)):
        lines.setdefault("optional " * column.optional + titles[column.kind], []).append(
            _column(column)
        )
    return {title: ", ".join(columns) for title, columns in lines.items()}


def history_in_words(spec: HistorySpec | WindowSpec) -> str:
    return (
        f"windows of up to {spelt(spec.longest)} for {', '.join(spec.entities)}, "
        f"with labels known after {spelt(spec.label_delay)}"
    )


def _column(column: Column) -> str:
    detail = ", ".join(column.parts) or len(column.categories)
    return f"{column.name} ({detail})" if detail else column.name


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
