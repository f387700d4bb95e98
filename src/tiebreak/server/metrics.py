"""Prometheus metrics. No label holds text from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("tiebreak_requests", "Requests answered", ["route", "status"], registry=registry)
        self.open = Gauge("tiebreak_open_requests", "Requests in progress", registry=registry)
        self.seconds = Histogram(
            "tiebreak_request_seconds", "Time to answer", ["route"], buckets=SECONDS, registry=registry
        )
        self.calls = Counter("tiebreak_lineage_calls", "Calls to lineages", ["lineage", "outcome"], registry=registry)
        self.picks = Counter("tiebreak_picks", "Picks made", ["lineage", "reason"], registry=registry)
        self.reviews = Counter("tiebreak_needs_review", "Picks set aside by --min-accuracy", registry=registry)
        self.changed = Counter(
            "tiebreak_changed_lineage_picks", "Picks made after a lineage changed", ["lineage"], registry=registry
        )
        self.shares = Gauge("tiebreak_drift_share", "Share of picks marked", ["measure", "data"], registry=registry)
        self.moved = Gauge("tiebreak_drifted", "1 if a share has moved since training", ["measure"], registry=registry)
