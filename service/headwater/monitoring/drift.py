"""Tests a version's latest recorded texts for drift, and for a shift among its labels."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sqlalchemy as sa
from torch import Tensor

from headwater.classifiers.loading import read_reference
from headwater.monitoring.retention import MOST_SIMILARITIES
from headwater.schemas.monitoring import Drift, LabelShift, ShiftedLabel
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.storage.store import Storage
from headwater.storage.traffic_schema import traffic_similarities
from headwater_models.classifier.description import Description
from headwater_models.monitoring import drift
from headwater_models.monitoring.copies import COPY_SIMILARITY
from headwater_models.monitoring.drift import Sample
from headwater_models.notices import Notice

NO_REFERENCE = Notice(
    "no_reference",
    "This version's traffic is counted, but not tested for drift, which needs vectors of its "
    "training texts. Retrain it here, on a transformer and with texts, to store them.",
)


@dataclass(frozen=True)
class Baseline:
    """What a version's traffic is compared with."""

    held_out: Sample
    labels: tuple[str, ...]
    center: Tensor
    """The mean of the training texts' vectors."""


@dataclass(frozen=True)
class Unfamiliar:
    prediction_id: str
    likeliest: str | None


@dataclass(frozen=True)
class Findings:
    drift: Drift
    label_shift: LabelShift | None = None
    unfamiliar: tuple[Unfamiliar, ...] = ()
    """Newest first."""
    baseline: Baseline | None = None


@lru_cache(256)
def baseline_of(catalog: Catalog, version: ModelVersion) -> Baseline | None:
    """Read from the version's files, so that the model need not be loaded. Blocks."""
    if version.artifact is None or (reference := read_reference(catalog, version)) is None:
        return None
    description = Description.read(catalog.folder(version))
    labels = () if description.task == "numeric" else description.labels
    held_out = Sample(reference.held_out, reference.held_out_labels)
    return Baseline(held_out, labels, reference.vectors.mean(0))


def find_drift(storage: Storage, version: ModelVersion, window: int, since: float = 0) -> Findings:
    """Blocks."""
    untested = Drift(status="no_reference", version=version.version, threshold=drift.ALARM_SCORE)
    if (baseline := baseline_of(storage.catalog, version)) is None:
        return Findings(untested)
    rows = _latest_distinct(storage, version, window, since)
    threshold = drift.unfamiliar_below(baseline.held_out.similarities)
    counts = {"texts": len(rows), "unfamiliar": sum(row.similarity < threshold for row in rows)}
    if len(rows) < drift.FEWEST_TEXTS:
        return Findings(untested.model_copy(update=counts | {"status": "too_few_texts"}))
    traffic = Sample(
        np.array([row.similarity for row in rows]), np.array([row.likeliest for row in rows])
    )
    unseen = traffic.where(traffic.similarities < COPY_SIMILARITY)
    score = drift.drift_score(
        baseline.held_out, unseen, np.array([row.cluster_score for row in rows])
    )
    tested = {
        "status": "tested",
        "alarm": score >= drift.ALARM_SCORE,
        "score": score,
        "expected": len(unseen.labels) * drift.expected_share(len(baseline.held_out.similarities)),
    }
    known = traffic.where(np.array([not row.unfamiliar for row in rows]))
    names = dict(enumerate(baseline.labels))
    return Findings(
        untested.model_copy(update=counts | tested),
        _label_shift(baseline, known) if len(names) > 1 else None,
        tuple(Unfamiliar(row.id, names.get(row.likeliest)) for row in rows if row.unfamiliar),
        baseline,
    )


def _latest_distinct(
    storage: Storage, version: ModelVersion, window: int, since: float
) -> list[sa.Row[Any]]:
    """The tests take texts to be independent, so a text that was sent many times counts once."""
    table = traffic_similarities
    query = (
        table.select()
        .filter_by(model=version.name, version=version.version)
        .where(table.c.created >= since)
        .order_by(table.c.created.desc(), table.c.checksum)  # at random within one request
        .limit(MOST_SIMILARITIES)
    )
    distinct: dict[tuple[int, int], sa.Row[Any]] = {}
    with (
        storage.database.connect() as connection,
        connection.execute(query, execution_options={"yield_per": window}) as rows,
    ):
        for row in rows:
            distinct.setdefault((row.checksum, row.likeliest), row)
            if len(distinct) == window:
                break
    return list(distinct.values())


def _label_shift(baseline: Baseline, traffic: Sample) -> LabelShift:
    shift = drift.label_shift(baseline.held_out, traffic, len(baseline.labels))
    changed = [at for at in np.argsort(-shift.scores) if shift.scores[at] >= drift.ALARM_SCORE]
    return LabelShift(
        alarm=bool(changed),
        score=shift.scores.max(),
        labels=[
            ShiftedLabel(
                label=baseline.labels[at], share=shift.shares[at], expected_share=shift.expected[at]
            )
            for at in changed
        ],
    )
