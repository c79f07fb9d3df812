"""What endpoints ask for. Each is `async`, or FastAPI would fetch it in a thread."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Header, Request
from pydantic import BaseModel

from headwater.engine.runtime import Runtime
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Job
from headwater.settings import Settings
from headwater.storage.store import Storage

Submit = Callable[[str, BaseModel], Awaitable[Job]]


async def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


async def _storage(request: Request) -> Storage:
    storage: Storage = request.app.state.storage
    return storage


async def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


async def _jobs(request: Request) -> JobQueue:
    jobs: JobQueue = request.app.state.jobs
    return jobs


async def _is_admin(request: Request) -> bool:
    return bool(request.state.role == "admin")


AdminDep = Annotated[bool, Depends(_is_admin)]
SettingsDep = Annotated[Settings, Depends(_settings)]
StorageDep = Annotated[Storage, Depends(_storage)]
RuntimeDep = Annotated[Runtime, Depends(_runtime)]
JobsDep = Annotated[JobQueue, Depends(_jobs)]


async def _submit(
    request: Request,
    jobs: JobsDep,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            max_length=255,
            description="Sent again with the same request, it returns the first job.",
        ),
    ] = None,
) -> Submit:
    async def submit(kind: str, spec: BaseModel) -> Job:
        sent = [request.path_params, await request.json()] if idempotency_key else None
        return await asyncio.to_thread(
            lambda: jobs.submit(kind, spec.model_dump(mode="json"), idempotency_key or None, sent)
        )

    return submit


SubmitDep = Annotated[Submit, Depends(_submit)]
