"""The Prometheus metrics of requests: latency by route, and counts by key."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)


class Finished(NamedTuple):  # a tuple, since one is made for every request
    method: str
    route: str
    status: int
    seconds: float
    key: str
    id: str


class RequestMetrics(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        seconds = Histogram(
            "headwater_request_seconds",
            "Time from a request's arrival to the end of its reply.",
            ["method", "route", "status"],
            buckets=BUCKETS,
            registry=registry,
        )
        self._series = cache(seconds.labels)  # `labels` validates and locks at every call
        # A plain dictionary costs less than the library's counters.
        self._by_key: dict[tuple[str, int], tuple[int, float]] = {}
        registry.register(self)

    def add(self, requests: Iterable[Finished]) -> None:
        for method, route, status, seconds, key, _ in requests:
            self._series(method, route, status).observe(seconds)
            count, total = self._by_key.get((key, status), (0, 0.0))
            self._by_key[key, status] = count + 1, total + seconds

    def collect(self) -> Iterator[Metric]:
        labels = ["key", "status"]
        counts = Counter("headwater_key_requests", "Requests, by key name.", labels=labels)
        times = Counter("headwater_key_request_seconds", "Their total time.", labels=labels)
        for (key, status), (count, seconds) in self._by_key.copy().items():
            counts.add_metric([key, str(status)], count)
            times.add_metric([key, str(status)], seconds)
        yield from (counts, times)
