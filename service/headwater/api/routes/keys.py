"""Named keys, the caller's own key, and the history."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

from fastapi import Path, Query, Response
from starlette.concurrency import run_in_threadpool

from headwater.api.dependencies import StorageDep
from headwater.api.routing import resource
from headwater.errors import UnavailableError
from headwater.schemas.base import NAME
from headwater.schemas.history import HistoryPage
from headwater.schemas.keys import (
    KEY_NAME,
    Identity,
    Key,
    KeyChanges,
    KeyDetail,
    KeyList,
    KeyRequest,
    NewKey,
)
from headwater.storage.callers import current_caller
from headwater.storage.history import page_of_history

router = resource("Team")
KeyId = Annotated[
    str,
    Path(
        description="A key's id, or the name of one that is not revoked.",
        examples=["key_5d41402abc4b2a76b971"],
    ),
]


@router.get("/v1/me", summary="Read your own key")
async def read_identity(storage: StorageDep) -> Identity:
    """The caller's name, role and limits, and what a member has used of its quotas."""
    caller, usage = current_caller.get(), None
    if caller.id and caller.role == "member":
        with suppress(UnavailableError):
            usage = (await run_in_threadpool(storage.keys.describe, caller.id)).usage
    fields = asdict(caller) | {"models": caller.models and sorted(caller.models), "usage": usage}
    return Identity.model_validate(fields | {"key_required": storage.keyring.required})


@router.post("/v1/keys", summary="Make a key", status_code=201)
def create_key(request: KeyRequest, storage: StorageDep, response: Response) -> NewKey:
    """The reply's `key` is shown only once.

    A server's first key must be an admin's. From then on, every request needs a key.
    """
    response.headers["Cache-Control"] = "no-store"
    return storage.keys.create(request)


@router.get("/v1/keys", summary="List keys")
def list_keys(
    storage: StorageDep,
    revoked: Annotated[bool, Query(description="Also list the revoked keys.")] = False,
) -> KeyList:
    """Oldest first, without their secrets. The keys in the server's settings are not listed."""
    return KeyList(data=storage.keys.list(revoked=revoked))


@router.get("/v1/keys/{id}", summary="Read a key")
def read_key(id: KeyId, storage: StorageDep) -> KeyDetail:
    """For a member, also its data sets and models, and what it has used of its quotas."""
    return storage.keys.describe(id)


@router.patch("/v1/keys/{id}", summary="Change a key's limits")
def change_key(id: KeyId, changes: KeyChanges, storage: StorageDep) -> Key:
    """Fields that are left out stay as they are, and null removes a limit. The secret stays."""
    return storage.keys.change(id, changes)


@router.delete("/v1/keys/{id}", summary="Revoke a key", status_code=204)
def revoke_key(
    id: KeyId,
    storage: StorageDep,
    force: Annotated[bool, Query(description="Revoke even the last admin key.")] = False,
) -> None:
    """Every replica refuses it within 5 seconds. What it made stays, and its jobs continue."""
    storage.keys.revoke(id, force=force)


@router.get("/v1/history", summary="List changes and deletions")
def list_history(
    storage: StorageDep,
    model: Annotated[
        str | None, Query(pattern=f"^{NAME}$", description="Only this model's, even if deleted.")
    ] = None,
    key: Annotated[
        str | None, Query(pattern=KEY_NAME, description="Only those made by a key of this name.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000, examples=[20])] = 100,
    cursor: Annotated[
        str | None,
        Query(pattern=r"^[0-9]{1,18}$", description="The `next_cursor` of the previous page."),
    ] = None,
) -> HistoryPage:
    """Newest first, a page at a time. A member gets the entries about what it made."""
    return page_of_history(storage.database, model, key, limit, cursor)
