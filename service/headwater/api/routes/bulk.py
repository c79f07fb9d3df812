"""POST /v1/bulk/classify, /v1/bulk/tag, /v1/bulk/score and /v1/bulk/embed"""

from headwater.api.dependencies import RuntimeDep, SubmitDep
from headwater.api.routing import resource
from headwater.bulk.submission import prepare
from headwater.schemas.bulk import (
    BulkClassifyRequest,
    BulkEmbedRequest,
    BulkScoreRequest,
    BulkTagRequest,
)
from headwater.schemas.jobs import Job

router = resource("Bulk")


@router.post("/v1/bulk/classify", summary="Classify a data set's column", status_code=202)
async def bulk_classify(
    request: BulkClassifyRequest, runtime: RuntimeDep, submit: SubmitDep
) -> Job:
    """Queue a job whose `result.dataset` is the data set with each row's prediction beside it."""
    return await submit("bulk", await prepare(runtime, "classify", request))


@router.post("/v1/bulk/tag", summary="Tag a data set's column", status_code=202)
async def bulk_tag(request: BulkTagRequest, runtime: RuntimeDep, submit: SubmitDep) -> Job:
    """Queue a job whose `result.dataset` is the data set with each row's spans beside it."""
    return await submit("bulk", await prepare(runtime, "tag", request))


@router.post("/v1/bulk/score", summary="Score a data set's column", status_code=202)
async def bulk_score(request: BulkScoreRequest, runtime: RuntimeDep, submit: SubmitDep) -> Job:
    """Queue a job whose `result.dataset` is the data set with each row's surprisal beside it.

    With `group_by` or `order_by` a row is one word or region of a text, and it also gets its
    length and the values of the rows before it.
    """
    return await submit("bulk", await prepare(runtime, "score", request))


@router.post("/v1/bulk/embed", summary="Embed a data set's column", status_code=202)
async def bulk_embed(request: BulkEmbedRequest, runtime: RuntimeDep, submit: SubmitDep) -> Job:
    """Queue a job whose `result.dataset` is the data set with a column for each dimension."""
    return await submit("bulk", await prepare(runtime, "embed", request))
