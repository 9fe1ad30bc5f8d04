"""What a load test found, and whether that passes."""

from dataclasses import asdict, dataclass
from typing import Any

from fraudstream_console.loadtest.audit import Audit
from fraudstream_console.loadtest.measurement import Measurement
from fraudstream_console.loadtest.monitor import ProgressSample
from fraudstream_console.loadtest.plan import SAMPLES_NEEDED, LoadPlan

SHORTEST_DRAIN_SECONDS = 3


@dataclass(frozen=True)
class LoadTestResult:
    plan: LoadPlan
    steps: list[Measurement]
    audit: Audit
    samples: list[ProgressSample]
    own_alert_share: float
    search_notes: list[str]
    abort_reason: str | None
    """Why the plan could not be carried out, if so."""

    @property
    def best(self) -> Measurement | None:
        """The fastest step; in a search, the fastest that stayed within --max-p99."""
        steps, bound = self.steps, self.plan.max_p99
        if self.plan.mode == "find-max" and bound is not None:
            steps = [step for step in steps if step.holds(bound)]
        return max(steps, key=lambda step: step.rate, default=None)

    @property
    def max_rate(self) -> float | None:
        best = self.best
        return best.offered_rate if best and self.plan.mode == "find-max" else None

    def failures(self) -> list[str]:
        plan, best = self.plan, self.best
        found = [self.abort_reason] if self.abort_reason else []
        found += [f"the audit found {fault}" for fault in self.audit.faults()]
        if best is None:
            return [*found, f"no rate that was tried kept p99 within {plan.max_p99:g} ms"]
        if plan.min_rate is not None and best.rate < plan.min_rate:
            found.append(f"{best.rate:,.1f} a second is under --min-rate {plan.min_rate:,.10g}")
        if plan.max_p99 is not None and plan.mode != "find-max":
            for step in self.steps:
                p99, at = step.latency_ms["p99"], f"at {step.offered_rate:,.0f} a second"
                if p99 is None:
                    found.append(f"too few alerts came {at} to check --max-p99")
                elif p99 > plan.max_p99:
                    found.append(f"p99 is {p99:,} ms {at}, over --max-p99 {plan.max_p99:g}")
        return found

    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = list(self.search_notes)
        for step in self.steps:
            if step.generator_limited:
                notes.append(
                    f"At {step.offered_rate:,.0f} a second the generator, or its link to the "
                    "broker, was the limit: it fell behind its schedule, and latency includes that."
                )
            elif not step.kept_up:
                notes.append(f"At {step.offered_rate:,.0f} a second the scorers fell behind.")
        share = max(step.alert_share for step in self.steps)
        if self.plan.mode == "backlog":
            if self.steps[0].seconds < SHORTEST_DRAIN_SECONDS:
                notes.append("The backlog was too small for an exact rate: raise --backlog.")
            return notes
        if self.plan.alert_share is None and share > 1.05 * self.own_alert_share:
            notes.append(
                f"To sample latency, the share of alerting rows was raised from the data's "
                f"{self.own_alert_share:.2%} to as much as {share:.2%}. Alerts cost the scorer "
                "more than other rows do; a longer --duration needs a lower share."
            )
        fewest = min(len(step.latencies_ms) for step in self.steps)
        if short := [f"{name} needs {n:,}" for name, n in SAMPLES_NEEDED.items() if fewest < n]:
            notes.append(
                f"A percentile without enough alerts is left out ({', '.join(short)}): "
                "raise --duration or --alert-share."
            )
        return notes

    def figures(self) -> dict[str, Any]:
        """The top-level `rate` and `latency_ms` are those of the `best` step."""
        best, failures = self.best, self.failures()
        return {
            "mode": self.plan.mode,
            "passed": not failures,
            "failures": failures,
            "rate": best and best.rate,
            "latency_ms": best and best.latency_ms,
            "max_rate": self.max_rate,
            "steps": [step.figures() for step in self.steps],
            "audit": asdict(self.audit),
            "caps": asdict(self.plan.caps),
            "notes": self.notes(),
        }
