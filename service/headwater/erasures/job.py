"""Searches, erases, and searches again for whatever was being written meanwhile."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from headwater.erasures import commit
from headwater.erasures.matching import Search
from headwater.erasures.plan import Plan
from headwater.erasures.results import merged, with_notices
from headwater.erasures.submission import STRING, TOO_SHORT, ErasureSpec, is_short, too_broad
from headwater.errors import ConflictError, DiskFullError, UnavailableError
from headwater.jobs.context import JobContext
from headwater.schemas.erasures import Erasure
from headwater.storage import schema
from headwater.storage.job_inputs import INPUT, attach_files
from headwater.storage.read_locks import read_scope
from headwater.storage.traffic_schema import monitoring, traffic_texts
from headwater.versions.erasure import erase_deleted_texts
from headwater_models.notices import Notice

RESULT = "result"  # the checkpoint, and its one file
MOST_SEARCHES, MOST_OUTDATED = 3, 10
BUFFERED_SECONDS = 3  # a replica writes its traffic within this time
CACHED_SECONDS = 2  # and drops its copies of deleted files
READER_SECONDS = 60
_TABLES = (
    schema.datasets,
    schema.versions,
    schema.jobs,
    schema.labels,
    schema.suggestions,
    traffic_texts,
)
_IN_USE = Notice(
    "files_in_use",
    "A request or a job is still reading some replaced files. They are removed when it ends.",
)
_NOT_REWRITTEN = Notice(
    "database_not_rewritten",
    "The rows are deleted, but the database was too busy or too full to be rewritten, so its files "
    "may hold pieces of them. Run the erasure again.",
)
log = logging.getLogger(__name__)


def run(job: JobContext) -> dict[str, Any]:
    spec = ErasureSpec.model_validate(job.spec)
    string, saved = _read(job, INPUT, STRING), _read(job, RESULT, RESULT)
    total = Erasure.model_validate_json(saved) if saved else None
    if string is not None:
        total = _erase(job, spec, Search(string.decode()), total)
        _delete_files(job, schema.checkpoints.c.name == INPUT)
    if total is None:
        message = "The string is gone, as it is after a restore from a backup. Send it again."
        raise ConflictError(message, code="input_lost")
    return with_notices(total, [] if spec.dry_run else _clean_up(job, total)).model_dump(
        mode="json"
    )


def _erase(job: JobContext, spec: ErasureSpec, search: Search, total: Erasure | None) -> Erasure:
    began, storage = time.time(), job.storage
    if any(row.settings["keep_text"] for row in storage.database.rows(monitoring.select())):
        _wait(job, BUFFERED_SECONDS)
    searched: set[str] = set()
    searches = outdated = 0
    while searches < MOST_SEARCHES:
        _delete_files(job, schema.checkpoints.c.name.startswith(commit.OLD))
        plan = Plan(job, search, spec.dry_run, searched)
        if (cause := plan.too_broad) and not (spec.force or spec.dry_run or total):
            raise too_broad(cause)
        plan.complete()
        if spec.dry_run:
            return _dry_run(job, plan)
        if total and plan.is_empty:
            break
        try:
            total = _commit(job, plan, began, total)
        except commit.OutdatedError:
            storage.artifacts.discard(*plan.new_artifacts)
            if (outdated := outdated + 1) == MOST_OUTDATED:
                message = "Its data sets or versions kept changing. Send the erasure again."
                raise ConflictError(message, code="dataset_changed") from None
        else:
            searches += 1
            searched |= {*plan.seen, *plan.new_artifacts}
    assert total is not None
    return total


def _dry_run(job: JobContext, plan: Plan) -> Erasure:
    found = plan.summary()
    if cause := TOO_SHORT if is_short(plan.search.string) else plan.too_broad:
        notice = Notice("erasure_too_broad", f"{cause} Erasing it needs `force`.")
        found = found.model_copy(update={"notices": [*found.notices, notice]})
    job.save(RESULT, lambda folder: _write(folder, found))
    return found


def _commit(job: JobContext, plan: Plan, began: float, earlier: Erasure | None) -> Erasure:
    """The result so far is stored in the same transaction, so that a rerun can report it."""
    storage = job.storage
    with TemporaryDirectory(dir=job.scratch) as folder:
        _write(Path(folder), merged(earlier, plan.summary()))
        result = storage.artifacts.put(Path(folder))
    earlier_result = schema.checkpoints.update().filter_by(job_id=job.id, name=RESULT)
    try:
        with storage.registry.changing() as connection:
            job.seal_in(connection)
            commit.apply(connection, plan, began)
            total = merged(earlier, plan.summary())
            commit.record(connection, job.id, total, first=earlier is None)
            connection.execute(earlier_result.values(name=commit.OLD + result))
            attach_files(connection, job.id, {RESULT: result})
    except commit.OutdatedError:
        storage.artifacts.discard(result)
        raise
    return total


def _clean_up(job: JobContext, total: Erasure) -> list[Notice]:
    storage = job.storage
    _delete_files(job, schema.checkpoints.c.name.startswith(commit.OLD))
    if any(dataset.deleted for dataset in total.datasets):
        erase_deleted_texts(storage)
    job.report(0.9)
    try:
        storage.database.rewrite(_TABLES)
        storage.database.erase_deleted()
        rewritten = _wait(job, READER_SECONDS, lambda: not storage.database.erase_pending)
    except (UnavailableError, DiskFullError) as error:
        log.warning("The database was not rewritten", extra={"code": error.code})
        rewritten = False
    _wait(job, CACHED_SECONDS if storage.artifacts.bucket else 0)
    return [_IN_USE] * storage.artifacts.is_discarding() + [_NOT_REWRITTEN] * (not rewritten)


def _delete_files(job: JobContext, which: sa.ColumnElement[bool]) -> None:
    """Waits for their readers, so that the next search finds whatever those go on to store."""
    storage, table = job.storage, schema.checkpoints
    own = (table.c.job_id == job.id) & which
    if keys := [key for (key,) in storage.database.rows(sa.select(table.c.artifact).where(own))]:
        storage.artifacts.discard(*keys)
        storage.database.change(table.delete().where(own))
        _wait(job, READER_SECONDS, lambda: not storage.artifacts.is_discarding(*keys))


def _read(job: JobContext, checkpoint: str, name: str) -> bytes | None:
    with read_scope():
        folder = job.load(checkpoint)
        return (folder / name).read_bytes() if folder else None


def _write(folder: Path, result: Erasure) -> None:
    (folder / RESULT).write_text(result.model_dump_json())


def _wait(job: JobContext, seconds: float, until: Callable[[], bool] = lambda: False) -> bool:
    deadline = time.monotonic() + seconds
    while not (done := until()) and time.monotonic() < deadline:
        job.report(0)
        time.sleep(0.05)
    return done
