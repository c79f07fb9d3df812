"""Upload, inspect, draw, download, rename and delete data sets."""

import asyncio
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Annotated, BinaryIO, Literal

from fastapi import Path as InPath
from fastapi import Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import IdempotencyKey, SettingsDep, StorageDep
from headwater.api.pictures import PICTURES, Picture, preferred_image
from headwater.api.receiving import cancel_on_disconnect
from headwater.api.routing import resource
from headwater.api.upload_parsing import Upload
from headwater.api.uploads import FILE_BODY, receive_file
from headwater.datasets.pictures import prepare
from headwater.schemas.datasets import (
    Dataset,
    DatasetDetail,
    DatasetList,
    PlotOptions,
    ReadOptions,
    RowPage,
)
from headwater.schemas.renaming import RenameRequest
from headwater.settings import MIB
from headwater.tables import export, summary
from headwater.tables.sources import describe, open_dataset
from headwater.versions import erasure

router = resource("Data sets")

Id = Annotated[str, InPath(examples=["ds_0123456789abcdef0123"])]
DOWNLOADS = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}


@router.post("/v1/datasets", summary="Upload a data set", status_code=201, openapi_extra=FILE_BODY)
async def upload_dataset(
    request: Request,
    options: Annotated[ReadOptions, Query()],
    settings: SettingsDep,
    storage: StorageDep,
    idempotency_key: IdempotencyKey = None,
) -> Dataset:
    """Send CSV, TSV, JSON, JSON Lines, Parquet, xlsx, CoNLL or plain text, as the body or as the
    multipart field `file`. The format is told from the content. `notices` says what was assumed,
    and which option changes it."""
    path = Path(mkdtemp(dir=storage.scratch), "upload")
    try:
        file_name = await receive_file(request, path, settings)
        options = options.model_copy(update={"name": options.name or file_name})
        async with cancel_on_disconnect(request):
            return await Upload(path, options, settings, storage).store()
    finally:
        await asyncio.to_thread(shutil.rmtree, path.parent, ignore_errors=True)


@router.get("/v1/datasets", summary="List data sets")
def list_datasets(storage: StorageDep) -> DatasetList:
    """Newest first."""
    return DatasetList(data=[describe(stored) for stored in storage.datasets.list()])


@router.get("/v1/datasets/{id}", summary="Inspect a data set")
def inspect_dataset(id: Id, storage: StorageDep) -> DatasetDetail:
    """Each column's type, missing count and summary, and the first ten rows."""
    dataset, table = describe(storage.datasets.get(id)), open_dataset(storage.datasets, id)
    details = {"columns": summary.summarize(table), "head": summary.preview(table, 10)}
    return DatasetDetail.model_validate(dict(dataset) | details)


@router.get("/v1/datasets/{id}/rows", summary="Page through a data set's rows")
def list_rows(
    id: Id,
    settings: SettingsDep,
    storage: StorageDep,
    offset: Annotated[int, Query(ge=0, le=2**40)] = 0,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> RowPage:
    """Typed values, with null for missing ones."""
    table = open_dataset(storage.datasets, id)
    row_bytes = sum(len(name) + 24 for name in table.names)
    settings.enforce("max_reply_bytes", row_bytes * table.slice(offset, limit).rows, param="limit")
    rows = summary.page(table, offset, limit)
    settings.enforce("max_reply_bytes", rows.estimated_size(), param="limit")
    return RowPage(offset=offset, total=table.rows, rows=rows.to_dicts())


@router.get(
    "/v1/datasets/{id}/plot",
    summary="Draw a data set's columns",
    response_class=Response,
    responses=PICTURES,
)
async def plot_dataset(
    id: Id, options: Annotated[PlotOptions, Query()], request: Request, storage: StorageDep
) -> Response:
    """A histogram with its density, or a box, violin, bar, line or scatter plot, as an image.
    For example, `?plot=box&column=price&by=district`."""
    plot = await run_in_threadpool(lambda: prepare(open_dataset(storage.datasets, id), options))
    format = options.format or preferred_image(request.headers.get("accept", "")) or "svg"
    async with cancel_on_disconnect(request):
        return await Picture(format, options).draw(plot)


@router.get(
    "/v1/datasets/{id}/download",
    summary="Download a data set",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in DOWNLOADS.values()}}},
)
def download_dataset(
    id: Id,
    storage: StorageDep,
    format: Literal["csv", "parquet"] = "csv",
    spreadsheet: Annotated[
        bool,
        Query(
            description="In CSV, add a byte-order mark, and put `'` before text that a spreadsheet "
            "would evaluate."
        ),
    ] = True,
) -> Response:
    """As UTF-8 CSV with commas and decimal points, or as Parquet."""
    table = open_dataset(storage.datasets, id)
    with TemporaryDirectory(dir=storage.scratch) as folder:
        path = Path(folder, "download")
        export.write(table, path, format, escape=spreadsheet)
        # An open file stays readable after it is deleted, so an aborted reply leaves no file.
        size, file = path.stat().st_size, path.open("rb")
    headers = {
        "Content-Disposition": f'attachment; filename="{id}.{format}"',
        "Content-Length": str(size),
    }
    return StreamingResponse(_chunks(file), media_type=DOWNLOADS[format], headers=headers)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(MIB):
            yield chunk


@router.patch("/v1/datasets/{id}", summary="Rename a data set")
def rename_dataset(id: Id, request: RenameRequest, storage: StorageDep) -> Dataset:
    """Its id and its rows stay as they are."""
    return describe(storage.datasets.rename(id, request.name))


@router.delete("/v1/datasets/{id}", summary="Delete a data set", status_code=204)
def delete_dataset(id: Id, storage: StorageDep) -> None:
    """Also erases its texts from the versions and jobs that used it. Their models still answer.

    Refused while an unfinished job needs it.
    """
    erasure.delete_dataset(storage, id)
