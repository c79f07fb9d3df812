"""Erases a deleted data set's texts from the versions and jobs that used it.

The work follows from what is stored, so a worker also finishes a deletion that was interrupted.
"""

import json
import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from headwater.schemas.jobs import UNFINISHED
from headwater.storage.artifacts import DamagedError
from headwater.storage.job_inputs import JobInputs
from headwater.storage.model_version import UPLOADED
from headwater.storage.read_locks import read_scope
from headwater.storage.schema import datasets, jobs, versions
from headwater.storage.store import Storage
from headwater.versions.redaction import ERASED, FLAG, erased
from headwater.versions.reports import FIT, REPORT
from headwater_models.classifier.promotion.split_record import erase_texts

log = logging.getLogger(__name__)


def delete_dataset(storage: Storage, id: str) -> None:
    storage.datasets.delete(id)
    erase_deleted_texts(storage)


def erase_deleted_texts(storage: Storage) -> None:
    database = storage.database
    stored = database.rows(sa.select(*versions.c["name", "version", "artifact", "record"]))
    ended = database.rows(sa.select(jobs.c.id, jobs.c.spec).where(jobs.c.status.not_in(UNFINISHED)))
    # Read last, so that a data set which any of those rows names is not taken for a deleted one.
    present = {id for (id,) in database.rows(sa.select(datasets.c.id))}

    stale_versions = [row for row in stored if _datasets_of(row.record) - present]
    stale_jobs = [row.id for row in ended if {*JobInputs.of(row.spec).datasets.values()} - present]
    for row in stale_versions:
        _erase_version(storage, row)
    for id in stale_jobs:
        with database.write() as connection:
            _erase_job(connection, id)
    if stale_versions or stale_jobs:
        database.erase_deleted()


def _datasets_of(record: dict[str, Any]) -> set[str]:
    """The data sets whose texts a version may still hold."""
    if record.get(FLAG) or UPLOADED in record:  # an upload names another server's data sets
        return set()
    places = [record, record.get("data") or {}, record.get("options") or {}]
    return {id for place in places for key, id in place.items() if id and key.endswith("dataset")}


def _erase_version(storage: Storage, row: sa.Row[Any]) -> None:
    """Artifacts never change, so the version gets a copy without the texts."""
    with TemporaryDirectory(dir=storage.scratch) as scratch:
        folder = Path(scratch, "files")
        try:
            with read_scope():
                shutil.copytree(storage.artifacts.open(row.artifact), folder)
        except DamagedError:  # or deleted just now, or erased by another process
            log.warning("A version's texts could not be erased", extra={"model": row.name})
            return
        erase_texts(folder)
        for report in filter(Path.exists, (folder / REPORT, folder / FIT)):
            report.write_text(json.dumps(erased(json.loads(report.read_bytes()))))
        artifact = storage.artifacts.put(folder)
    unchanged = versions.update().filter_by(
        name=row.name, version=row.version, artifact=row.artifact
    )
    with storage.registry.changing() as connection:
        change = unchanged.values(artifact=artifact, record=erased(row.record) | {FLAG: True})
        replaced = connection.execute(change).rowcount
    storage.artifacts.discard(row.artifact if replaced else artifact)


def _erase_job(connection: sa.Connection, id: str) -> None:
    for result, error in connection.execute(sa.select(*jobs.c["result", "error"]).filter_by(id=id)):
        if result and "groups" in result:  # an evaluation's groups are named by their cells
            result["groups"] = []
        if result and result.get("group_effects"):  # a mixed fit's groups are named by their cells
            result["group_effects"] = None
        if result and "mistakes" in result:  # a tagger's evaluation quotes spans
            result["mistakes"] = []
        change = jobs.update().filter_by(id=id)
        connection.execute(
            change.values(
                spec={},
                result=result and erased(result),
                error=error and error | {"message": ERASED},
            )
        )
