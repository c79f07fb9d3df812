"""FastAPI dependencies. Each is `async`, because FastAPI runs any other in a thread."""

from typing import Annotated, Any, Protocol

from fastapi import Depends, Header, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from headwater.api.access import named_models
from headwater.engine.runtime import Runtime
from headwater.jobs.queue import JobQueue
from headwater.schemas.jobs import Job
from headwater.settings import Settings
from headwater.storage.callers import current_caller
from headwater.storage.idempotency import current_idempotency
from headwater.storage.store import Storage


class Submit(Protocol):
    async def __call__(self, kind: str, spec: BaseModel, *, short: bool = False) -> Job: ...


def _from_app_state(name: str) -> Any:
    async def get(request: Request) -> Any:
        return request.app.state[name]

    return Depends(get)


async def _is_admin(request: Request) -> bool:
    """Whether the caller has an admin's rights over the model that the request names."""
    if (role := current_caller.get().role) != "member":
        return role == "admin"
    named = named_models(request.path_params or getattr(request.state, "json", None))
    return bool(named) and all(map(request.app.state.storage.catalog.owns, named))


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


async def _submit(jobs: JobsDep, idempotency_key: IdempotencyKey = None) -> Submit:
    """`idempotency_key` is here to be validated and documented. `routing` has already read it."""

    async def submit(kind: str, spec: BaseModel, *, short: bool = False) -> Job:
        idempotency = current_idempotency.get()
        return await run_in_threadpool(
            lambda: jobs.submit(kind, spec.model_dump(mode="json"), idempotency, short=short)
        )

    return submit


SubmitDep = Annotated[Submit, Depends(_submit)]
