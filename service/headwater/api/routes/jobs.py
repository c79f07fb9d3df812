"""Watching and cancelling jobs."""

from typing import Annotated

from fastapi import Path, Query

from headwater.api.dependencies import JobsDep
from headwater.api.routing import resource
from headwater.schemas.jobs import Job, JobList, Status

router = resource("Jobs", access="admin")
JobId = Annotated[str, Path(examples=["job_5d41402abc4b2a76b971"])]


@router.get("/v1/jobs", summary="List jobs")
def list_jobs(
    jobs: JobsDep,
    status: Status | None = None,
    limit: Annotated[int, Query(ge=1, le=1000, examples=[20])] = 100,
) -> JobList:
    """Newest first."""
    return JobList(data=jobs.recent(status, limit))


@router.get("/v1/jobs/{id}", summary="Read a job")
def read_job(id: JobId, jobs: JobsDep) -> Job:
    """Its status, its progress (updated about twice a second), and its result or error."""
    return jobs.get(id)


@router.post("/v1/jobs/{id}/cancel", summary="Cancel a job")
def cancel_job(id: JobId, jobs: JobsDep) -> Job:
    """A cancelled job publishes nothing more. One that has ended, or has published its final
    version, stays as it is: the reply's `status` says which happened."""
    return jobs.cancel(id)
