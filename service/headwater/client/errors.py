"""The client's exceptions. Each is a `HeadwaterError`, with `code`, `message` and `param`."""

from headwater.errors import HeadwaterError
from headwater.schemas.base import ErrorDetail
from headwater.schemas.jobs import Job

__all__ = ["APIError", "HeadwaterError", "JobFailedError", "UnreachableError"]


class APIError(HeadwaterError):
    """The server refused the request. `request_id` finds it in the server's log."""

    def __init__(self, status: int, error: ErrorDetail, request_id: str | None) -> None:
        super().__init__(error.message, code=error.code, param=error.param)
        self.status = status
        self.type = error.type
        self.request_id = request_id


class UnreachableError(HeadwaterError):
    """The server did not answer."""

    status = 0
    type = "connection_error"
    code = "unreachable"


class JobFailedError(HeadwaterError):
    """The `job` that was waited for failed, or was cancelled."""

    status = 0
    type = "job_error"
    code = "cancelled"

    def __init__(self, job: Job) -> None:
        if job.error:
            super().__init__(job.error.message, code=job.error.code, param=job.error.param)
        else:
            super().__init__(f"Job {job.id} was cancelled.")
        self.job = job
