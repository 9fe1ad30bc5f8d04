"""The targets, each as a function of a run's figures."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.contenders import COMMITTING_ON_A_TIMER, TUNED

BOUNDS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
THE_SAME = 1.1


@dataclass(frozen=True)
class Target:
    measure: str
    value: Callable[[dict], float]
    """Raises `KeyError` if a figure that it needs is missing."""
    bound: str
    limit: float
    unit: str = "x"

    def judged(self, results):
        try:
            value = self.value(results)
        except (KeyError, ZeroDivisionError):
            value = None
        return {
            "measure": self.measure,
            "target": f"{self.bound} {self.limit:g}{self.unit}",
            "value": value,
            "unit": self.unit,
            "met": None if value is None else BOUNDS[self.bound](value, self.limit),
        }


def ratio(part, figure, above, below):
    """The lowest figure among the contenders `above`, over the lowest among those `below`."""

    def lowest(results, keys):
        return min(results[part][key][figure] for key in keys)

    return lambda results: lowest(results, above) / lowest(results, below)


def cost(above, below="ours"):
    return ratio("scoring", "cpu_us", above, [below])


def percent_lost(results):
    return 100 * (1 - cost(["ours-stripped"], "ours-metrics")(results))


def growth(key):
    return lambda results: results["memory"][key]["tenfold"] / results["memory"][key]["megabytes"]


def scorer_megabytes(results):
    return max(results["memory"]["ours"][size] for size in ("megabytes", "tenfold"))


def idle_percent(results):
    return 100 * results["idle"]["ours"]["core_share"]


TARGETS = [
    Target(
        "Transactions a CPU second, against the best tuned Python peer (on its own Kafka source)",
        cost(TUNED),
        "at least",
        2,
    ),
    Target("The same, against Quix Streams as documented", cost(["quix-docs"]), "at least", 8),
    Target("The same, against Kafka Streams", cost(["kafka-streams"]), "at least", 2),
    Target("Our Avro against our JSON", cost(["ours"], "ours-avro"), "at least", 2),
    Target(
        "`--client kafka-python` against the plain loop",
        cost(["plain"], "ours-kafka-python"),
        "at least",
        3,
    ),
    Target("Our CPU time over the bare loop's", cost(["ours"], "bare"), "at most", 1.25),
    Target("Throughput lost to reasons, metrics and drift", percent_lost, "at most", 10, "%"),
    Target(
        "Transactions a CPU second with each card's history, against Quix Streams",
        ratio("history", "cpu_us", ["quix-history"], ["ours-history"]),
        "at least",
        5,
    ),
    Target(
        "Our p99 latency at 10,000 a second over the best exactly-once peer's",
        ratio("latency", "p99_ms", ["ours"], COMMITTING_ON_A_TIMER),
        "at most",
        0.5,
    ),
    Target(
        "`replay --speed max`, rows a second, against the pandas loop",
        ratio("replay", "wall_us", ["pandas"], ["replay"]),
        "at least",
        8,
    ),
    Target("Scorer's memory", scorer_megabytes, "under", 250, " MB"),
    Target("Scorer's memory with 10x the backlog", growth("ours"), "at most", THE_SAME),
    Target("Replay's memory on 10x the file", growth("replay"), "at most", THE_SAME),
    Target("Predict's memory on 10x the file", growth("predict"), "at most", THE_SAME),
    Target("Idle scorer's share of a core", idle_percent, "under", 2, "%"),
]


RELEASE_TARGETS = [
    Target(
        f"CPU time with card and merchant history over that of version 0.1.0, {outcomes}",
        ratio("release", "cpu_us", [key], ["released"]),
        "at most",
        0.25,
    )
    for key, outcomes in [
        ("ours-full", "with a full outcome for every transaction"),
        ("ours-chargebacks", "when we get only chargebacks"),
    ]
]


def of_cards(figure):
    return lambda results: results["cards"]["ours"][figure]


CARD_TARGETS = [
    Target("Recovery of the history", of_cards("recovery_seconds"), "under", 30, " s"),
    Target("Memory for each transaction", of_cards("resident_recovered"), "at most", 100, " bytes"),
    Target(
        "A row's cost on a card with a million transactions, over that on a quiet card",
        of_cards("busy_card"),
        "at most",
        THE_SAME,
    ),
]
