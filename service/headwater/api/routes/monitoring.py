"""A classifier's monitoring settings, and its recorded traffic."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from headwater.api.dependencies import StorageDep
from headwater.api.routing import resource
from headwater.monitoring import listing, operations, report
from headwater.monitoring.recorder import Recorder
from headwater.monitoring.texts import Only
from headwater.schemas.monitoring import (
    DisagreementList,
    KeptTextList,
    Monitoring,
    MonitoringRequest,
    Traffic,
)

router = resource("Monitoring")


async def _recorder(request: Request) -> Recorder:
    recorder: Recorder = request.app.state.recorder
    return recorder


async def _catch_up(request: Request) -> None:
    await (await _recorder(request)).catch_up()


RecorderDep = Annotated[Recorder, Depends(_recorder)]
CAUGHT_UP = [Depends(_catch_up)]
Name = Annotated[str, Path(examples=["sentiment"])]
PredictionId = Annotated[
    str, Path(description="From `/v1/classify`.", examples=["pred_" + "A" * 44])
]
Limit = Annotated[int, Query(ge=1, le=1000, examples=[20])]
Cursor = Annotated[
    str | None, Query(pattern=listing.CURSOR, description="The `next_cursor` of the previous page.")
]


@router.put("/v1/models/{name}/monitoring", summary="Set a classifier's monitoring")
async def set_monitoring(
    name: Name, request: MonitoringRequest, recorder: RecorderDep
) -> Monitoring:
    """Replaces all the settings: `{}` turns monitoring on, and `{"sample": 0}` turns it off."""
    return await operations.change_settings(recorder, name, request)


@router.get("/v1/models/{name}/monitoring", summary="Read a classifier's monitoring settings")
def read_monitoring(name: Name, storage: StorageDep) -> Monitoring:
    """`sample` is 0 until monitoring is turned on."""
    return operations.read_settings(storage, name)


@router.get("/v1/models/{name}/traffic", summary="Read a classifier's traffic")
async def read_traffic(
    name: Name,
    recorder: RecorderDep,
    since: Annotated[float, Query(ge=0, le=1e11, description="Seconds since 1970.")] = 0,
    interval: Annotated[
        int | None, Query(ge=1, le=10**9, description="The seconds in a period of `series`.")
    ] = None,
    version: Annotated[
        int | None,
        Query(
            ge=1, le=2**31 - 1, description="The version to test for drift, if not the live one."
        ),
    ] = None,
) -> Traffic:
    """Counts, drift, live accuracy and the shadow's disagreements, at most 5 seconds behind."""
    return await report.read_traffic(recorder, name, since, interval, version)


@router.delete("/v1/models/{name}/traffic", summary="Delete recorded traffic", status_code=204)
def delete_traffic(name: Name, storage: StorageDep) -> None:
    """Its counts, texts, disagreements and feedback. The settings and any labels stay."""
    operations.delete_traffic(storage, name, only_texts=False)


@router.get("/v1/models/{name}/traffic/texts", summary="List kept texts", dependencies=CAUGHT_UP)
def list_kept_texts(
    name: Name,
    storage: StorageDep,
    only: Only | None = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> KeptTextList:
    """Newest first, a page at a time, each with the answer that it got."""
    return listing.page_of_texts(storage, name, only, limit, cursor)


@router.delete("/v1/models/{name}/traffic/texts", summary="Delete kept texts", status_code=204)
def delete_kept_texts(name: Name, storage: StorageDep) -> None:
    """The counts stay. A text that has been labelled stays among the labels."""
    operations.delete_traffic(storage, name, only_texts=True)


@router.delete(
    "/v1/models/{name}/traffic/texts/{prediction_id}",
    summary="Delete a kept text",
    status_code=204,
    dependencies=CAUGHT_UP,
)
def delete_kept_text(name: Name, prediction_id: PredictionId, storage: StorageDep) -> None:
    """The text of one prediction."""
    operations.delete_text(storage, name, prediction_id)


@router.get(
    "/v1/models/{name}/traffic/disagreements",
    summary="List the shadow's disagreements",
    dependencies=CAUGHT_UP,
)
def list_disagreements(
    name: Name, storage: StorageDep, limit: Limit = 100, cursor: Cursor = None
) -> DisagreementList:
    """Newest first, a page at a time."""
    return listing.page_of_disagreements(storage, name, limit, cursor)
