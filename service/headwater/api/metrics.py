"""The Prometheus metrics, other than those of requests."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from headwater.engine.runtime import Runtime
from headwater.errors import HeadwaterError, UnavailableError
from headwater.jobs.queue import JobQueue
from headwater.monitoring.drift import Findings, find_drift
from headwater.monitoring.recorder import Recorder
from headwater.schemas.jobs import Status
from headwater.storage.callers import current_caller, unrestricted


def register_metrics(
    registry: CollectorRegistry, runtime: Runtime, jobs: JobQueue, recorder: Recorder
) -> None:
    """Register this process's own metrics, which need no database."""
    ProcessCollector(registry=registry)
    registry.register(_RuntimeCollector(runtime, recorder))
    runtime.batcher.observe = Histogram(
        "headwater_batch_tokens",
        "Tokens in a batch on the model thread.",
        buckets=[4**power for power in range(8)],
        registry=registry,
    ).observe


def metrics_text(counted: list[Metric], stored: "StorageCollector") -> bytes:
    """The series that the caller may see. Blocks."""
    caller, catalog = current_caller.get(), stored.recorder.runtime.storage.catalog
    with unrestricted():
        metrics = [*counted, *stored.collect()]
    if caller.role == "member" or caller.models is not None:
        for metric in metrics:
            metric.samples = [
                sample
                for sample in metric.samples
                if sample.labels.get("key", caller.name) == caller.name
                and ("model" not in sample.labels or catalog.may_call(sample.labels["model"]))
            ]
    return generate_latest(_Collected(metrics))


@dataclass(eq=False)
class _Collected(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


@dataclass(eq=False)
class _RuntimeCollector(Collector):
    runtime: Runtime
    recorder: Recorder

    def collect(self) -> Iterator[Metric]:
        stats, writer = self.runtime.stats(), self.recorder.writer
        for name, meaning, value in [
            ("api_processes", "API processes that are running.", 1),
            ("queue_length", "Requests waiting for the model thread.", stats.queued),
            ("models_loaded", "Models in memory.", stats.models),
            ("models_failed", "Live models that failed to load.", len(self.runtime.failures)),
            ("model_memory_bytes", "Memory that loaded models hold.", stats.model_bytes),
        ]:
            yield Gauge(f"headwater_{name}", meaning, value)
        for name, meaning, total in [
            ("model_busy_seconds", "Time that the model thread has worked.", stats.busy_seconds),
            ("refused", "Requests refused because the queue was full.", stats.refused),
            ("evictions", "Models dropped to keep within the memory budget.", stats.evictions),
        ]:
            yield Counter(f"headwater_{name}", meaning, total)
        by_key = Counter("headwater_key_model_seconds", "Model time, by key name.", labels=["key"])
        for key, seconds in self.runtime.batcher.totals.seconds_by_key.copy().items():
            by_key.add_metric([key], seconds)
        yield by_key
        for name, meaning, totals in [
            ("traffic_recorded", "Predictions that this replica has recorded.", writer.recorded),
            ("traffic_dropped", "Predictions that this replica failed to record.", writer.dropped),
        ]:
            counter = Counter(f"headwater_{name}", meaning, labels=["model"])
            for model in self.recorder.models.all():
                counter.add_metric([model.name], totals[model.name])
            yield counter


@dataclass(eq=False)
class StorageCollector(Collector):
    """The metrics that are read from storage, and so are the same in every process."""

    jobs: JobQueue
    recorder: Recorder
    _findings: dict[str, Findings] = field(default_factory=dict)

    def collect(self) -> Iterator[Metric]:
        storage = self.recorder.runtime.storage
        connected = storage.catalog.connected and storage.database.available
        for name, meaning, value in [
            ("database_up", "1 while the database answers.", connected),
            ("store_up", "1 while the file store answers.", storage.artifacts.available),
        ]:
            yield Gauge(f"headwater_{name}", meaning, value)
        if connected:
            with suppress(UnavailableError):
                yield from self._job_metrics()
        yield from self._drift_metrics()

    def _job_metrics(self) -> Iterator[Metric]:
        counts = self.jobs.counts()
        jobs = Gauge("headwater_jobs", "Jobs in the shared database.", labels=["status"])
        for status in get_args(Status):
            jobs.add_metric([status], counts.get(status, 0))
        by_key = Gauge(
            "headwater_key_jobs", "Unfinished jobs, by key name.", labels=["key", "status"]
        )
        for key, status, count in self.jobs.counts_by_key():
            by_key.add_metric([key, status], count)
        yield from (jobs, by_key)

    def _drift_metrics(self) -> Iterator[Metric]:
        alarm, score, shift = gauges = [
            Gauge(f"headwater_{name}", meaning, labels=["model"])
            for name, meaning in [
                ("drift_alarm", "1 while the live version's traffic has drifted."),
                ("drift_score", "The evidence for drift, as -log10 of a p-value."),
                ("label_shift_alarm", "1 while the mix of known labels has changed."),
            ]
        ]
        for name, found in self._latest_findings().items():
            if found.drift.status != "no_reference":
                alarm.add_metric([name], found.drift.alarm)
                score.add_metric([name], found.drift.score or 0)
                shift.add_metric([name], bool(found.label_shift and found.label_shift.alarm))
        yield from gauges

    def _latest_findings(self) -> dict[str, Findings]:
        """During an outage, each model keeps its last findings, so that an alarm stays raised."""
        storage, findings = self.recorder.runtime.storage, {}
        for model in self.recorder.models.all():
            if not model.settings.sample:
                continue
            if earlier := self._findings.get(model.name):
                findings[model.name] = earlier
            if storage.catalog.connected and storage.database.available:
                with suppress(HeadwaterError):
                    live = storage.catalog.resolve(model.name)
                    findings[model.name] = find_drift(storage, live, model.settings.drift_window)
        self._findings = findings
        return findings
