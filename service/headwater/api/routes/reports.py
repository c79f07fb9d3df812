"""A stored version's report, splits and files."""

from typing import Annotated

from fastapi import Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from headwater.api.dependencies import AdminDep, SettingsDep, StorageDep
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.routing import resource
from headwater.kinds import KINDS
from headwater.schemas.classifiers import SplitRows
from headwater.schemas.reports import AnyReport, ReportPlot
from headwater.versions import reports
from headwater.versions.downloads import archive_of
from headwater.versions.exports import export_of
from headwater.versions.pictures import plot_report
from headwater_models.export.formats import Format

router = resource("Models")

Name = Annotated[
    str, Path(description="`name` for the live version, or `name@3`.", examples=["reviews"])
]
ZIP = "application/zip"
_REPORT: TypeAdapter[AnyReport] = TypeAdapter(AnyReport)


@router.get(
    "/v1/models/{name}/report",
    summary="Read a version's report",
    response_model=AnyReport,
    responses=PICTURES,
)
async def read_report(
    name: Name,
    storage: StorageDep,
    admin: AdminDep,
    picture: PictureDep,
    plot: Annotated[ReportPlot, Query(description="For an image.")] = "learning_curve",
) -> AnyReport | Response:
    """How the version was made and how well it did. Only its owner and admins see quoted rows."""
    report = await run_in_threadpool(
        lambda: _REPORT.validate_python(reports.read_report(storage.catalog, name, admin=admin))
    )
    return await picture.draw(plot_report(KINDS[report.kind], report, plot)) if picture else report


@router.get("/v1/models/{name}/splits", summary="Read a classifier's splits")
def read_splits(name: Name, storage: StorageDep) -> SplitRows:
    """Which rows of its data set the version trained on, and which it held out."""
    return reports.read_splits(storage.catalog, name)


@router.get(
    "/v1/models/{name}/download",
    summary="Download a version",
    response_class=StreamingResponse,
    responses={200: {"content": {ZIP: {"schema": {"type": "string", "format": "binary"}}}}},
)
async def download_model(
    name: Name,
    storage: StorageDep,
    settings: SettingsDep,
    format: Annotated[
        Format | None, Query(description="Export it for this library, to run without Headwater.")
    ] = None,
) -> StreamingResponse:
    """A zip of the version's folder, which `--model NAME=FOLDER` serves.

    With `format`, an export that was checked against the served model. The first request for one
    waits while it is made. Its `README.md` says how to run it, and what it leaves behind.
    """
    archive = (
        await export_of(storage, settings, KINDS, name, format)
        if format
        else await run_in_threadpool(archive_of, storage.catalog, KINDS, name)
    )
    disposition = {"Content-Disposition": f'attachment; filename="{archive.filename}"'}
    return StreamingResponse(archive.chunks(), media_type=ZIP, headers=disposition)
