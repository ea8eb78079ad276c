"""Prometheus metrics, counted once a turn."""

from collections.abc import Sized

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, generate_latest

from streamward.turn.report import Report


class Metrics:
    def __init__(self, open_turns: Sized) -> None:
        self._registry = registry = CollectorRegistry()
        self._turns = Counter("streamward_turns", "Turns, by outcome.", ["dialect", "outcome"], registry=registry)
        self._attempts = Counter("streamward_attempts", "Upstream requests.", ["upstream", "error"], registry=registry)
        self._faults = Counter("streamward_guard_faults", "Guards that threw.", ["guard"], registry=registry)
        Gauge("streamward_open_streams", "Turns in progress.", registry=registry).set_function(open_turns.__len__)

    def count(self, report: Report) -> None:
        self._turns.labels(report.dialect, report.outcome).inc()
        for attempt in report.attempts:
            self._attempts.labels(attempt.upstream, attempt.error or "none").inc()
        for guard, _ in report.guard_faults:
            self._faults.labels(guard).inc()

    def exposition(self) -> tuple[bytes, str]:
        return generate_latest(self._registry), CONTENT_TYPE_LATEST
