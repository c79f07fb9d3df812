"""POST /v1/evaluations"""

from functools import partial

from headwater.api.dependencies import SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.classifiers.submission import run_check
from headwater.evaluations import check_evaluation
from headwater.schemas.evaluations import ModelEvaluationRequest
from headwater.schemas.jobs import Job

router = resource("Models")


@router.post("/v1/evaluations", summary="Evaluate a model", status_code=202)
async def evaluate_model(
    request: ModelEvaluationRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Queue a job that scores a classifier or tagger on labelled rows, or a language model on
    minimal pairs, in fp32.

    The job's `result` has `metrics` and, with `by`, `groups`. For a classifier it also has
    `by_class`, `confusion`, `calibration` and `coverage`; for a tagger, `by_label`, `confusions`
    and `mistakes`. Rows that the version trained on are left out.
    """
    check = partial(check_evaluation, request, storage, settings)
    return await submit(*await run_check(check, storage, [request.dataset]))
