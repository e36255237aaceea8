"""What `/metrics` shows to Prometheus."""

from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)


class Metrics:
    """Counters are this replica's, since it started. Gauges are those of the whole journal."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        ours: dict[str, Any] = {"namespace": "metasense", "registry": registry}
        self._seconds = Histogram(
            "request_seconds", "Until the response starts", ["route", "status"], **ours
        )
        self._decisions = Counter("decisions", "By choice", ["expert", "abstained"], **ours)
        self._calls = Counter("calls", "Of each expert", ["expert"], **ours)
        self._failures = Counter("failures", "Of each endpoint", ["expert"], **ours)
        self._cost = Counter("cost", "In the unit of the arbiter's costs", **ours)
        self._gauges = {
            "decisions": Gauge("journal_decisions", "Of all replicas", **ours),
            "feedback": Gauge("journal_feedback", "Of all replicas", **ours),
            "pending": Gauge("journal_pending", "Decisions without feedback", **ours),
            "dollars_today": Gauge("dollars_today", "Since 00:00 UTC", **ours),
            "is_writable": Gauge("journal_writable", "0 after a write has failed", **ours),
        }

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._seconds.labels(route, status).observe(seconds)

    def count_decision(self, decision: dict[str, Any]) -> None:
        abstained = str(decision["abstained"]).lower()
        self._decisions.labels(decision["expert"] or "", abstained).inc()
        self._cost.inc(decision["cost"] or 0)
        for expert in decision["asked"]:
            self._calls.labels(expert).inc()

    def count_failure(self, expert: str) -> None:
        self._failures.labels(expert).inc()

    def as_text(self, gauges: dict[str, float]) -> bytes:
        for name, gauge in self._gauges.items():
            gauge.set(gauges[name])
        return generate_latest(self._registry)
