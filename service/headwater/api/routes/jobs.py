"""List, read, cancel and delete jobs."""

from typing import Annotated, Literal

from fastapi import Path, Query

from headwater.api.dependencies import JobsDep, StorageDep
from headwater.api.routing import resource
from headwater.jobs.listing import CURSOR, page_of_jobs
from headwater.schemas.jobs import Job, JobList, Status

router = resource("Jobs")
JobId = Annotated[str, Path(examples=["job_5d41402abc4b2a76b971"])]


@router.get("/v1/jobs", summary="List jobs")
def list_jobs(
    storage: StorageDep,
    status: Status | None = None,
    limit: Annotated[int, Query(ge=1, le=1000, examples=[20])] = 100,
    cursor: Annotated[
        str | None, Query(pattern=CURSOR, description="The `next_cursor` of the previous page.")
    ] = None,
    results: Annotated[
        Literal["summary", "full"],
        Query(description="`summary` leaves out a result's fields of over 2 KB, except `metrics`."),
    ] = "summary",
) -> JobList:
    """Newest first, a page at a time."""
    return page_of_jobs(storage.database, status, limit, cursor, full=results == "full")


@router.get("/v1/jobs/{id}", summary="Read a job")
def read_job(id: JobId, jobs: JobsDep) -> Job:
    """Its status, its progress (updated about twice a second), and its result or error."""
    return jobs.get(id)


@router.post("/v1/jobs/{id}/cancel", summary="Cancel a job")
def cancel_job(id: JobId, jobs: JobsDep) -> Job:
    """A cancelled job publishes nothing more. One that has ended, or has published its final
    version, stays as it is: the reply's `status` says which happened."""
    return jobs.cancel(id)


@router.delete("/v1/jobs/{id}", summary="Delete a job", status_code=204)
def delete_job(id: JobId, jobs: JobsDep) -> None:
    """Deletes the record and result of a job that has ended. Its model or data set stays."""
    jobs.delete(id)
