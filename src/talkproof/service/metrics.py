"""Prometheus metrics. No label holds a name, an id or a secret."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from talkproof.results import Result


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.request_duration = Histogram(
            "talkproof_request_seconds", "Request latency", ["route", "status"], registry=registry
        )
        self._verdicts = Counter(
            "talkproof_verdicts", "Recordings scored", ["verdict", "reason"], registry=registry
        )
        self.uploads = Gauge("talkproof_uploads", "Queued or being scored", registry=registry)
        self.upload_bytes = Gauge("talkproof_upload_bytes", "Held in memory", registry=registry)
        self.replacements = Gauge("talkproof_workers_replaced", "Since startup", registry=registry)

    def count_verdict(self, result: Result) -> None:
        self._verdicts.labels(result.verdict, result.reason or "").inc()
