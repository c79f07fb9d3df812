"""Reads a model's counts since a given time, in total and as a time series."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from headwater.monitoring.answers import CONFIDENCE_UNIT, Counts, under
from headwater.monitoring.batches import SHORTEST_PERIOD
from headwater.schemas.monitoring import Period
from headwater.storage.database import Database
from headwater.storage.traffic_schema import traffic_counts

_INTERVALS = (SHORTEST_PERIOD, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400)
_USUAL_PERIODS = 120
_MOST_PERIODS = 1000


@dataclass(frozen=True)
class History:
    counts: Counts
    start: float
    """Before `since` only if that falls among counts that have been merged."""
    interval: int
    series: list[Period]


def read_history(database: Database, name: str, since: float, interval: int | None) -> History:
    """`interval` is lengthened to fit the merged counts, and to give at most 1,000 periods."""
    table = traffic_counts
    requests = sa.case((table.c.earliest < since, table.c.requests)).label("requests")
    query = sa.select(*table.c["earliest", "latest", "span", "counts"], requests)
    rows = database.rows(query.where(table.c.model == name, table.c.latest >= since))
    parts = [
        (created, counts)
        for row in rows
        for created, counts in row.requests or [(row.earliest, row.counts)]
        if created >= since or not row.requests
    ]
    start = min((created for created, _ in parts), default=since)
    duration = max((row.latest for row in rows), default=start) - start
    if interval is None:
        interval = next(
            (one for one in _INTERVALS if duration <= one * _USUAL_PERIODS), _INTERVALS[-1]
        )
    step = max([SHORTEST_PERIOD, *(row.span for row in rows)])
    interval = math.ceil(max(interval, duration / (_MOST_PERIODS - 1)) / step) * step

    periods: defaultdict[float, Counts] = defaultdict(Counter)
    for created, counts in parts:
        periods[created // interval * interval].update(counts)
    total: Counts = Counter()
    for counts in periods.values():
        total.update(counts)
    series = [_period(at, counts) for at, counts in sorted(periods.items()) if counts["count"]]
    return History(total, min(start, since), interval, series)


def mean_confidence(counts: Counts) -> float | None:
    rated = sum(under(counts, "confidence").values())
    return counts["confidence"] / CONFIDENCE_UNIT / rated if rated else None


def _period(start: float, counts: Counts) -> Period:
    return Period(
        start=start,
        count=counts["count"],
        labels=under(counts, "label"),
        abstained=sum(under(counts, "abstained").values()),
        confidence=mean_confidence(counts),
    )
