"""The Prometheus metrics, other than request latency."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from headwater.engine.runtime import Runtime
from headwater.errors import UnavailableError
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Status


def register_metrics(registry: CollectorRegistry, runtime: Runtime, jobs: JobQueue) -> None:
    ProcessCollector(registry=registry)
    registry.register(_StateCollector(runtime, jobs))
    runtime.batcher.observe = Histogram(
        "headwater_batch_tokens",
        "Tokens in a batch on the model thread.",
        buckets=[4**power for power in range(8)],
        registry=registry,
    ).observe


@dataclass(eq=False)
class _StateCollector(Collector):
    runtime: Runtime
    jobs: JobQueue

    def collect(self) -> Iterator[Metric]:
        stats = self.runtime.stats()
        storage = self.runtime.storage
        connected = storage.catalog.connected and storage.database.available
        for name, meaning, value in [
            ("queue_length", "Requests waiting for the model thread.", stats.queued),
            ("models_loaded", "Models in memory.", stats.models),
            ("models_failed", "Live models that failed to load.", len(self.runtime.failures)),
            ("model_memory_bytes", "Memory that loaded models hold.", stats.model_bytes),
            ("database_up", "1 while the database answers.", connected),
            ("store_up", "1 while the file store answers.", storage.artifacts.available),
        ]:
            yield Gauge(f"headwater_{name}", meaning, value)
        for name, meaning, total in [
            ("model_busy_seconds", "Time that the model thread has worked.", stats.busy_seconds),
            ("refused", "Requests refused because the queue was full.", stats.refused),
            ("evictions", "Models dropped to keep within the memory budget.", stats.evictions),
        ]:
            yield Counter(f"headwater_{name}", meaning, total)
        if connected:
            with suppress(UnavailableError):
                counts = self.jobs.counts()
                jobs = Gauge("headwater_jobs", "Jobs in the shared database.", labels=["status"])
                for status in get_args(Status):
                    jobs.add_metric([status], counts.get(status, 0))
                yield jobs
