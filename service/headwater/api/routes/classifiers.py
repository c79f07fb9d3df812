"""POST /v1/classifiers and /v1/models/{name}/retrain"""

from functools import partial
from typing import Annotated

from fastapi import Path
from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.classifiers.request_checks import check_request
from headwater.classifiers.retraining import retraining_request
from headwater.classifiers.submission import run_check
from headwater.schemas.classifiers import ClassifierRequest, RetrainRequest
from headwater.schemas.jobs import Job

router = resource("Classifiers")


@router.post("/v1/classifiers", summary="Train a classifier", status_code=202)
async def train_classifier(
    request: ClassifierRequest, storage: StorageDep, settings: SettingsDep, submit: SubmitDep
) -> Job:
    """Check the data, and queue a job that publishes a new version of `name`.

    Only `name` is needed, with a labelled `dataset` or the `labels` to start from. The job's
    `result` has `model`, `version` and `metrics`, and `GET /v1/models/{name}/report` the rest.
    """
    check = partial(check_request, request, storage, settings)
    checked = await run_check(check, storage, request.datasets)
    return await submit("classifier", checked.spec, short=checked.short)


@router.post("/v1/models/{name}/retrain", summary="Retrain a classifier", status_code=202)
async def retrain_classifier(
    name: Annotated[str, Path(examples=["reviews"])],
    changes: RetrainRequest,
    storage: StorageDep,
    settings: SettingsDep,
    submit: SubmitDep,
) -> Job:
    """Queue a job that trains with the live version's data and options, and all stored labels.

    Send `{}`, or the fields of `POST /v1/classifiers` that are to change.
    """
    request, retraining = await run_in_threadpool(retraining_request, name, changes, storage)
    check = partial(check_request, request, storage, settings, retraining)
    checked = await run_check(check, storage, request.datasets)
    return await submit("classifier", checked.spec, short=checked.short)
