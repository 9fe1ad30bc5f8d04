"""The summary that the demo prints at its end."""

from dataclasses import dataclass

import numpy as np

from fraudstream.monitoring.quality import ConfusionCounts


@dataclass(frozen=True)
class Summary:
    data: str
    synthetic: bool
    transactions: int
    dead_letters: int
    learnt_rows: int
    quality: ConfusionCounts | None
    seconds: float
    latencies: list[float]
    """For each alert, the seconds from its transaction's send to the subscriber."""

    def figures(self) -> dict[str, object]:
        quality = self.quality
        return {
            "data": self.data,
            "synthetic": self.synthetic,
            "transactions": self.transactions,
            "alerts": len(self.latencies),
            "dead_letters": self.dead_letters,
            "learnt_rows_left_out": self.learnt_rows,
            "frauds_caught": quality and quality.frauds_caught,
            "frauds_missed": quality and quality.frauds_missed,
            "false_alerts": quality and quality.false_alerts,
            "amount_saved": quality and quality.amount_caught,
            "amount_missed": quality and quality.amount_missed,
            "rate": round(self._rate, 1),
            "latency_ms": self._latency_ms(),
        }

    def lines(self) -> dict[str, object]:
        lines: dict[str, object] = {
            "Data": self.data,
            "Transactions": f"{self.transactions:,}",
            "Alerts": f"{len(self.latencies):,}",
        }
        if self.dead_letters:
            lines["Dead letters"] = f"{self.dead_letters:,}"
        lines |= self._quality_lines()
        lines["Rate"] = f"{self._rate:,.0f} transactions a second (paced; not the limit)"
        if latency := self._latency_ms():
            lines["Latency"] = (
                f"{latency['median']:.0f} ms median, {latency['max']:.0f} ms at worst, "
                "from send to subscriber"
            )
        return lines

    def _quality_lines(self) -> dict[str, object]:
        quality = self.quality
        if quality is None:
            return {"Quality": "not known: the file has no label"}
        lines: dict[str, object] = {}
        if self.learnt_rows:
            lines["Evaluated on"] = (
                f"{quality.transactions:,} rows; the {self.learnt_rows:,} that the model "
                "learnt from are left out"
            )
        lines |= {
            "Frauds caught": f"{quality.frauds_caught:,} of {quality.frauds:,}",
            "Frauds missed": f"{quality.frauds_missed:,}",
            "False alerts": f"{quality.false_alerts:,}",
        }
        if quality.amount_caught is not None and quality.amount_missed is not None:
            total = quality.amount_caught + quality.amount_missed
            lines["Amount saved"] = f"{quality.amount_caught:,.2f} of {total:,.2f}"
        return lines

    @property
    def _rate(self) -> float:
        return self.transactions / self.seconds if self.seconds else 0.0

    def _latency_ms(self) -> dict[str, float] | None:
        if not self.latencies:
            return None
        median, worst = np.percentile(self.latencies, [50, 100]) * 1000
        return {"median": round(float(median), 1), "max": round(float(worst), 1)}
