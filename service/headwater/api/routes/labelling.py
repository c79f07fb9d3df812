"""Suggestions of what to label, and a classifier's labels."""

from typing import Annotated, Literal

from fastapi import Path, Query, Response
from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import (
    IdempotencyKey,
    JobsDep,
    RuntimeDep,
    SettingsDep,
    StorageDep,
    SubmitDep,
)
from headwater.api.routes.datasets import DOWNLOADS
from headwater.api.routes.monitoring import RecorderDep
from headwater.api.routing import resource
from headwater.labelling import changes, listing, pool_job
from headwater.labelling.suggestions import suggest
from headwater.schemas.base import DatasetId
from headwater.schemas.jobs import Job
from headwater.schemas.labelling import (
    AddedLabels,
    DeletedLabels,
    LabelHistory,
    LabelList,
    LabelQuery,
    LabelRequest,
    SkipRequest,
    Skips,
    SuggestionRequest,
    Suggestions,
)

router = resource("Labelling")
Name = Annotated[str, Path(examples=["reviews"])]
LabelId = Annotated[str, Path(pattern=r"^[\w-]{1,64}$", examples=["lbl_5d41402abc4b2a76b971"])]


@router.post(
    "/v1/models/{name}/suggestions",
    summary="Suggest texts to label",
    response_model=Suggestions,
    responses={202: {"model": Job, "description": "The job that embeds a large data set."}},
)
async def suggest_texts(
    name: Name,
    request: SuggestionRequest,
    runtime: RuntimeDep,
    recorder: RecorderDep,
    jobs: JobsDep,
    submit: SubmitDep,
) -> Suggestions | Response:
    """Uncertain and varied texts that have no label, each with the model's guess and a reason.

    A data set is embedded once, at the first request. For a large one the reply is 202 with a job:
    wait for it, and send the request again.
    """
    if request.traffic:
        await recorder.catch_up()
    found = await suggest(runtime, name, request)
    if isinstance(found, Suggestions):
        return found
    job = await run_in_threadpool(jobs.unfinished_with, pool_job.KIND, "pool", found.pool)
    job = job or await submit(pool_job.KIND, found)
    return Response(job.model_dump_json(), 202, media_type="application/json")


@router.post("/v1/models/{name}/skips", summary="Skip suggested texts")
def skip_texts(
    name: Name, request: SkipRequest, storage: StorageDep, settings: SettingsDep
) -> Skips:
    """They and their copies are not suggested again. Only their hashes are stored."""
    return changes.skip_texts(storage, settings, name, request)


@router.delete("/v1/models/{name}/skips", summary="Offer all skipped texts again")
def clear_skips(name: Name, storage: StorageDep) -> Skips:
    """Any text that was skipped may be suggested again."""
    return changes.clear_skips(storage, name)


@router.post("/v1/models/{name}/labels", summary="Add or correct labels")
def add_labels(
    name: Name,
    request: LabelRequest,
    storage: StorageDep,
    settings: SettingsDep,
    idempotency_key: IdempotencyKey = None,
) -> AddedLabels:
    """All the items are stored, or none. A later label for a text replaces an earlier one, and the
    data set's own. The model learns from them when it is retrained."""
    return changes.add_labels(storage, settings, name, request, idempotency_key)


@router.get("/v1/models/{name}/labels", summary="List labels")
def list_labels(
    name: Name, query: Annotated[LabelQuery, Query()], storage: StorageDep, settings: SettingsDep
) -> LabelList:
    """Newest first, a page at a time."""
    return listing.page_of_labels(storage, settings, name, query)


@router.get(
    "/v1/models/{name}/labels/download",
    summary="Download labels",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in DOWNLOADS.values()}}},
)
def download_labels(
    name: Name,
    storage: StorageDep,
    format: Literal["csv", "parquet"] = "csv",
    spreadsheet: Annotated[bool, Query(description="As for a data set's download.")] = True,
) -> Response:
    """Each text with its latest label, as a file that can be uploaded and trained on."""
    content = listing.label_file(storage, name, format, spreadsheet)
    headers = {"Content-Disposition": f'attachment; filename="{name}-labels.{format}"'}
    return Response(content, media_type=DOWNLOADS[format], headers=headers)


@router.get("/v1/models/{name}/labels/{id}", summary="Read a text's history of labels")
def read_label_history(name: Name, id: LabelId, storage: StorageDep) -> LabelHistory:
    """Every label that this one's text has been given, newest first."""
    return listing.label_history(storage, name, id)


@router.post("/v1/models/{name}/labels/{id}/undo", summary="Undo a label")
def undo_label(name: Name, id: LabelId, storage: StorageDep) -> DeletedLabels:
    """Deletes this label alone. If it replaced another, that one counts again."""
    return changes.undo_label(storage, name, id)


@router.delete("/v1/models/{name}/labels/{id}", summary="Delete a labelled text")
def delete_label(name: Name, id: LabelId, storage: StorageDep) -> DeletedLabels:
    """Deletes this label's text with its whole history. It cannot be undone."""
    return changes.delete_label(storage, name, id)


@router.delete("/v1/models/{name}/labels", summary="Delete many labels")
def delete_labels(
    name: Name, storage: StorageDep, dataset: DatasetId | None = None, force: bool = False
) -> DeletedLabels:
    """Those of the texts that were suggested from `dataset`, or with `force=true` all of them."""
    return changes.delete_labels(storage, name, dataset, force)
