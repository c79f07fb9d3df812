"""POST /v1/language-models"""

from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.language_models.training_data import check_request
from headwater.schemas.jobs import Job
from headwater.schemas.language_models import LanguageModelRequest

router = resource("Language models")


@router.post("/v1/language-models", summary="Train a language model", status_code=202)
async def train_language_model(
    request: LanguageModelRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Check a data set of text, and queue a job that publishes a new version of `name`.

    `method` is `ngram`, `lstm`, `scratch` (a small transformer) or `finetune`. Data with `input`
    and `output` columns teach a decoder to turn one into the other. The job's `result` has
    `model`, `version` and `metrics`, and `GET /v1/models/{name}/report` has the learning curve.
    """
    spec = await run_in_threadpool(check_request, request, storage, settings)
    return await submit("language_model", spec)
