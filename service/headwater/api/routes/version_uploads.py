"""POST /v1/models/{name}/versions"""

import asyncio
import shutil
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

from fastapi import Path as InPath
from fastapi import Query, Request
from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import IdempotencyKey, JobsDep, SettingsDep, StorageDep
from headwater.api.routing import resource
from headwater.api.uploads import receive_file
from headwater.schemas.jobs import Job
from headwater.schemas.version_uploads import UploadOptions
from headwater.version_uploads.submission import check_name, submit_upload

router = resource("Models")
_ZIP = {
    "application/octet-stream": {
        "schema": {"type": "string", "format": "binary"},
        "example": "PK...",
    }
}


@router.post(
    "/v1/models/{name}/versions",
    summary="Upload a version",
    status_code=202,
    openapi_extra={"requestBody": {"required": True, "content": _ZIP}},
)
async def upload_version(
    name: Annotated[str, InPath(description="The model, which may be new.", examples=["reviews"])],
    request: Request,
    options: Annotated[UploadOptions, Query()],
    settings: SettingsDep,
    storage: StorageDep,
    jobs: JobsDep,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Send the zip of `GET /v1/models/{name}/download`, from any server, as the body or as the
    multipart field `file`. The job runs the model, and stores it with its report and safeguards.
    Its `result` has `model`, `version` and `promotion`."""
    await run_in_threadpool(check_name, storage.catalog, name)
    file = Path(mkdtemp(dir=storage.scratch), "upload")
    try:
        await receive_file(request, file, settings)
        return await run_in_threadpool(
            submit_upload, name, options, file, storage.catalog, jobs, settings
        )
    finally:
        await asyncio.to_thread(shutil.rmtree, file.parent, ignore_errors=True)
