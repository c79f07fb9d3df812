"""POST /v1/classifiers and /v1/evaluations"""

from functools import partial

from headwater.api.dependencies import SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.classifiers.evaluation import check_evaluation
from headwater.classifiers.submission import run_check
from headwater.classifiers.training_data import check_request
from headwater.schemas.classifiers import ClassifierRequest, EvaluationRequest
from headwater.schemas.jobs import Job

router = resource("Classifiers", access="admin")


@router.post("/v1/classifiers", summary="Train a classifier", status_code=202)
async def train_classifier(
    request: ClassifierRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Check a labelled data set, and queue a job that publishes a new version of `name`.

    Only `name` and `dataset` are needed. The job's `result` has `model`, `version` and `metrics`,
    and `GET /v1/models/{name}/report` has the full report.
    """
    datasets = request.dataset, request.dev_dataset, request.test_dataset
    spec = await run_check(partial(check_request, request, storage, settings), storage, datasets)
    return await submit("classifier", spec)


@router.post("/v1/evaluations", summary="Evaluate a classifier", status_code=202)
async def evaluate_classifier(
    request: EvaluationRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Queue a job that scores any version of a classifier on a labelled data set, in fp32.

    The job's `result` has `metrics`, `by_class`, `confusion`, `calibration`, `coverage` and, with
    `by`, `groups`. Rows that the version trained on are left out.
    """
    check = partial(check_evaluation, request, storage, settings)
    spec = await run_check(check, storage, [request.dataset])
    return await submit("evaluation", spec)
