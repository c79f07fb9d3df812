"""FastAPI dependencies. Each is `async`, because FastAPI runs any other in a thread."""

from functools import partial
from typing import Annotated, Any, Protocol

from fastapi import Depends, Header, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from headwater.engine.runtime import Runtime
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Job
from headwater.settings import Settings
from headwater.storage.store import Storage


class Submit(Protocol):
    async def __call__(self, kind: str, spec: BaseModel, *, short: bool = False) -> Job: ...


def _from_app_state(name: str) -> Any:
    async def get(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get)


async def _is_admin(request: Request) -> bool:
    return bool(request.state.role == "admin")


AdminDep = Annotated[bool, Depends(_is_admin)]
SettingsDep = Annotated[Settings, _from_app_state("settings")]
StorageDep = Annotated[Storage, _from_app_state("storage")]
RuntimeDep = Annotated[Runtime, _from_app_state("runtime")]
JobsDep = Annotated[JobQueue, _from_app_state("jobs")]


IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Sent again with the same request, it repeats nothing that the first one did.",
    ),
]


async def _submit(
    request: Request, jobs: JobsDep, idempotency_key: IdempotencyKey = None
) -> Submit:
    async def submit(kind: str, spec: BaseModel, *, short: bool = False) -> Job:
        sent = [request.path_params, request.state.json] if idempotency_key else None
        queue = partial(jobs.submit, idempotency_key=idempotency_key or None, sent=sent)
        return await run_in_threadpool(
            lambda: queue(kind, spec.model_dump(mode="json"), short=short)
        )

    return submit


SubmitDep = Annotated[Submit, Depends(_submit)]
