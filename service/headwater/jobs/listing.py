"""Pages of jobs, newest first, without the large parts of their results."""

import json

import sqlalchemy as sa

from headwater.jobs.queue import visible_jobs
from headwater.schemas.jobs import JobList, ListedJob, Status
from headwater.storage.database import Database
from headwater.storage.schema import jobs

# The last job's time and id, so that a cursor stays valid when that job is deleted.
CURSOR = r"^[0-9]{1,12}\.[0-9]{1,20}-[A-Za-z0-9_]{1,64}$"
FIELD_BYTES = 2048


def page_of_jobs(
    database: Database, status: Status | None, limit: int, cursor: str | None, *, full: bool
) -> JobList:
    query = visible_jobs().order_by(jobs.c.created.desc(), jobs.c.id.desc())
    if status:
        query = query.where(jobs.c.status == status)
    if cursor:
        created, _, id = cursor.partition("-")
        query = query.where(sa.tuple_(jobs.c.created, jobs.c.id) < (float(created), id))
    with database.connect() as connection:
        # Streamed, so that only a few whole results are in memory at once.
        rows = connection.execute(query.limit(limit + 1), execution_options={"yield_per": 16})
        listed = map(ListedJob.model_validate, rows)
        page = list(listed if full else map(_summarized, listed))
    last = page[limit - 1] if len(page) > limit else None
    return JobList(data=page[:limit], next_cursor=last and f"{last.created!r}-{last.id}")


def _summarized(job: ListedJob) -> ListedJob:
    if job.result is None:
        return job
    large = [
        name
        for name, value in job.result.items()
        if name != "metrics" and len(json.dumps(value)) > FIELD_BYTES
    ]
    result = {name: value for name, value in job.result.items() if name not in large}
    return job.model_copy(update={"result": result, "omitted": large})
