"""What Prometheus can read. No label comes from a request's own text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.025, 0.1, 0.5, 1, 2.5, 5, 15, 60, 300)


class Metrics:
    """One server's."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, what: str, *labels: str) -> Counter:
            return Counter(f"armrag_{name}", what, labels, registry=registry)

        self.requests = counter("requests", "Requests; 499 is a hang-up", "route", "status")
        self.replies = counter("replies", "Whole replies through the proxy", "arm")
        self.tokens = counter("tokens", "Their tokens", "arm", "direction")
        self.hints = counter("hints", "Entries put in prompts")
        self.feedback = counter("feedback", "Verdicts", "correct")
        self.faults = counter("faults", "Steps that failed while a request went on", "step")
        self.open = Gauge("armrag_open_requests", "Requests under way", registry=registry)
        self.seconds = Histogram(
            "armrag_request_seconds",
            "To the last byte",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self.retrieval = Histogram(
            "armrag_retrieval_seconds", "To choose hints", registry=registry, buckets=_SECONDS
        )
