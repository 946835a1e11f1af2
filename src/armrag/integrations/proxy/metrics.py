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
        self.stage_replies = counter("stage_replies", "The memory arm's replies", "stage")
        self.stage_calls = counter("stage_calls", "Its model calls, accepted or not", "stage")
        self.stage_tokens = counter("stage_tokens", "Their tokens", "stage", "direction")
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

    def count_call(self, arm: str, stage: str, read: int, written: int) -> None:
        """One call to a model, and its tokens."""
        for direction, tokens in (("prompt", read), ("output", written)):
            self.tokens.labels(arm, direction).inc(tokens)
            if arm == "memory":
                self.stage_tokens.labels(stage, direction).inc(tokens)
        if arm == "memory":
            self.stage_calls.labels(stage).inc()
