"""POST /v1/erasures"""

from headwater.api.dependencies import IdempotencyKey, JobsDep, StorageDep
from headwater.api.routing import resource
from headwater.erasures.submission import submit_erasure
from headwater.schemas.erasures import ErasureRequest
from headwater.schemas.jobs import Job

router = resource("Data sets")


@router.post("/v1/erasures", summary="Erase a text everywhere", status_code=202)
def erase_texts(
    request: ErasureRequest,
    storage: StorageDep,
    jobs: JobsDep,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """A job that erases every stored text that holds a string, from data sets, labels, traffic,
    reports, jobs and caches. Its `result` says what went, and names the versions that were trained
    on such a text. It cannot be undone, so try `dry_run` first."""
    return submit_erasure(request, storage, jobs)
