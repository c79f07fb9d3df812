"""Combines the metrics of several processes into one set."""

from collections.abc import Callable, Iterable
from operator import add
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import Metric

Family = tuple[str, str, str, list[tuple[str, dict[str, str], float]]]
"""A metric's name, description and type, and each sample's name, labels and value."""

# Other samples are added. The processes load the same models, and share their weights.
_COMBINE: dict[str, Callable[[float, float], float]] = {
    "headwater_models_loaded": max,
    "headwater_models_failed": max,
    "headwater_model_memory_bytes": max,
    "process_start_time_seconds": min,
}


def families_of(registry: CollectorRegistry) -> list[Family]:
    return [
        (one.name, one.documentation, one.type, [sample[:3] for sample in one.samples])
        for one in registry.collect()
    ]


def as_metric(family: Family) -> Metric:
    metric = Metric(*family[:3])
    for sample in family[3]:
        metric.add_sample(*sample)
    return metric


def totals_of(families: Iterable[Family]) -> list[Family]:
    """Those that still count after their process has ended."""
    return [family for family in families if family[2] != "gauge"]


def merge(families: Iterable[Family]) -> list[Family]:
    merged: dict[tuple[str, str, str], dict[tuple[str, Any], float]] = {}
    for name, description, kind, samples in families:
        values = merged.setdefault((name, description, kind), {})
        for sample, labels, value in samples:
            series = sample, tuple(labels.items())
            combine = min if sample.endswith("_created") else _COMBINE.get(sample, add)
            values[series] = combine(values[series], value) if series in values else value
    return [
        (*heading, [(sample, dict(labels), value) for (sample, labels), value in values.items()])
        for heading, values in merged.items()
    ]
