"""Serves GET /v1/models/{name}/traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import sqlalchemy as sa
from anyio.to_thread import run_sync

from headwater.monitoring.answers import CONFIDENCE_BINS, Counts, under
from headwater.monitoring.drift import NO_REFERENCE, Findings, find_drift
from headwater.monitoring.history import History, mean_confidence, read_history
from headwater.monitoring.listing import disagreements
from headwater.monitoring.operations import live_classifier, shadow_of
from headwater.monitoring.recorder import LONGEST_TEXT, Recorder
from headwater.monitoring.settings import OFF, Monitored, read_monitored
from headwater.monitoring.texts import is_kept
from headwater.monitoring.topics import find_topics
from headwater.schemas.monitoring import Confidence, Drift, LiveAccuracy, Shadow, Traffic
from headwater.storage import traffic_schema as tables
from headwater.storage.database import Database
from headwater.storage.store import Storage
from headwater_models.classifier.evaluation.metrics import wilson
from headwater_models.monitoring.drift import FEWEST_TEXTS
from headwater_models.notices import Notice

_LISTED_DISAGREEMENTS = 20


async def read_traffic(
    recorder: Recorder, name: str, since: float, interval: int | None, number: int | None
) -> Traffic:
    """`number` is the version to test for drift, by default the live one."""
    storage = recorder.runtime.storage
    version = await run_sync(live_classifier, storage.catalog, name)
    if number:
        version = storage.catalog.resolve(f"{name}@{number}", param="version")
    await recorder.catch_up()
    found = await run_sync(read_monitored, storage.database, name)
    monitored = found or Monitored(name, "", OFF, 0, 0)
    findings = await run_sync(find_drift, storage, version, monitored.settings.drift_window, since)
    drift = findings.drift
    if drift.alarm:
        topics = await find_topics(recorder.runtime, monitored, version, findings)
        drift = drift.model_copy(update={"topics": topics})
    return await run_sync(_traffic, storage, monitored, since, interval, findings, drift)


def _traffic(
    storage: Storage,
    monitored: Monitored,
    since: float,
    interval: int | None,
    findings: Findings,
    drift: Drift,
) -> Traffic:
    database, name = storage.database, monitored.name
    history = read_history(database, name, since, interval)
    counts = history.counts
    abstentions = {"unsure": 0, "off_topic": 0} | under(counts, "abstained")
    histogram = [counts[f"confidence:{at}"] for at in range(CONFIDENCE_BINS)]
    feedback = _live_accuracy(database, name, since)
    answered = sum(one.count for one in feedback)
    kept = sa.select(sa.func.count()).select_from(tables.traffic_texts).where(is_kept(monitored))
    return Traffic(
        model=name,
        enabled=monitored.settings.sample > 0,
        count=counts["count"],
        total=counts["total"],
        dropped=counts["dropped"],
        fast=counts["fast"],
        labels=under(counts, "label"),
        abstained=sum(abstentions.values()),
        abstentions=abstentions,
        confidence=Confidence(mean=mean_confidence(counts), histogram=histogram),
        versions={int(number): count for number, count in under(counts, "version").items()},
        interval=history.interval,
        series=history.series,
        drift=drift,
        label_shift=findings.label_shift,
        feedback=feedback,
        accuracy=sum(one.correct for one in feedback) / answered if answered else None,
        shadow=_shadow(storage, monitored, counts, since),
        kept_texts=database.rows(kept)[0][0],
        notices=list(_notices(monitored, history, drift, since)),
    )


def _live_accuracy(database: Database, name: str, since: float) -> list[LiveAccuracy]:
    table = tables.traffic_feedback
    groups = table.c["model_version", "correct"]
    query = sa.select(*groups, sa.func.count().label("answers")).group_by(*groups)
    versions: defaultdict[int, Counter[bool | None]] = defaultdict(Counter)
    for row in database.rows(query.where(table.c.model == name, table.c.created >= since)):
        versions[row.model_version][row.correct] = row.answers
    found = []
    for version, outcomes in sorted(versions.items(), reverse=True):
        correct, count = outcomes[True], outcomes[True] + outcomes[False]
        low, high = wilson(correct, count) if count else (None, None)
        found.append(
            LiveAccuracy(
                version=version,
                count=count,
                correct=correct,
                accuracy=correct / count if count else None,
                ci_low=low,
                ci_high=high,
                abstained=outcomes[None],
            )
        )
    return found


def _shadow(storage: Storage, monitored: Monitored, counts: Counts, since: float) -> Shadow | None:
    if (version := shadow_of(storage.catalog, monitored.name, monitored.settings)) is None:
        return None
    recent = tables.traffic_disagreements.c.created >= since
    return Shadow(
        version=version,
        compared=counts[f"compared:{version}"],
        disagreed=counts[f"disagreed:{version}"],
        skipped=counts[f"skipped:{version}"],
        disagreements=disagreements(storage.database, monitored, _LISTED_DISAGREEMENTS, recent),
    )


def _notices(
    monitored: Monitored, history: History, drift: Drift, since: float
) -> Iterator[Notice]:
    if not monitored.settings.sample:
        yield Notice(
            "monitoring_off",
            f"No traffic is being recorded. PUT /v1/models/{monitored.name}/monitoring starts it.",
        )
    if drift.status == "no_reference":
        yield NO_REFERENCE
    elif drift.status == "too_few_texts":
        yield Notice(
            "too_few_texts",
            f"Drift is tested on {FEWEST_TEXTS} distinct texts or more, and version "
            f"{drift.version} has {drift.texts} in this period.",
        )
    elif drift.alarm and not any(topic.examples for topic in drift.topics):
        yield Notice(
            "no_examples",
            "The unfamiliar texts were not kept, so they are grouped by their likeliest label. "
            "With `keep_text`, they are grouped by topic and shown.",
        )
    if history.start < since:
        yield Notice(
            "since_rounded",
            f"Older counts are kept by the minute or hour, so these start at {history.start:.0f}.",
        )
    if dropped := history.counts["dropped"]:
        yield Notice(
            "records_dropped",
            f"{dropped:,} predictions were not recorded. That happens when they arrive faster "
            "than the database takes them, and fill HEADWATER_TRAFFIC_BUFFER_MB.",
        )
    if long := history.counts["long_texts"]:
        yield Notice(
            "texts_too_long",
            f"{long:,} texts had over {LONGEST_TEXT:,} characters, and were not kept.",
        )
