"""POST /v1/taggers and /v1/tag"""

from functools import partial

from headwater.api.dependencies import RuntimeDep, SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.classifiers.submission import run_check
from headwater.schemas.jobs import Job
from headwater.schemas.taggers import TaggerRequest, TagReply, TagRequest
from headwater.taggers import tag as operation
from headwater.taggers.training_data import check_request

router = resource("Taggers")


@router.post("/v1/taggers", summary="Train a tagger", status_code=202)
async def train_tagger(
    request: TaggerRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Check the data, and queue a job that publishes a new version of `name`.

    `dataset` is a CoNLL file, or rows of text and spans as doccano, Label Studio, spaCy or Prodigy
    save them. The job's `result` has `model`, `version` and `metrics`, and
    `GET /v1/models/{name}/report` the rest.
    """
    check = partial(check_request, request, storage, settings)
    return await submit("tagger", await run_check(check, storage, request.datasets))


@router.post("/v1/tag", summary="Find spans in texts")
async def tag(request: TagRequest, runtime: RuntimeDep) -> TagReply:
    """Find names, numbers or other labelled spans, with an imported tagger or one trained here.

    Offsets count Unicode code points. A long text is read in overlapping windows.
    """
    return await operation.tag(runtime, request)
