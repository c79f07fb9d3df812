"""The registry: list, inspect, promote, delete and import models."""

from fnmatch import fnmatchcase
from typing import Annotated

from fastapi import Path

from headwater.api.dependencies import AdminDep, RuntimeDep, SettingsDep, StorageDep, SubmitDep
from headwater.api.routing import resource
from headwater.errors import ForbiddenError
from headwater.schemas.jobs import Job
from headwater.schemas.models import (
    DeletedVersions,
    ImportRequest,
    ModelDetail,
    ModelList,
    PromoteRequest,
)
from headwater.versions import listing

router = resource("Models")
Name = Annotated[str, Path(examples=["sentiment"])]


@router.get("/v1/models", summary="List models")
def list_models(runtime: RuntimeDep) -> ModelList:
    """The built-ins, `--model` flags and stored models, in a form that OpenAI's clients read."""
    return ModelList(data=listing.list_models(runtime))


@router.get("/v1/models/{name}", summary="Read a model and its versions")
def read_model(name: Name, runtime: RuntimeDep, admin: AdminDep) -> ModelDetail:
    """Each version with its metrics and provenance, and how the live one is loaded here."""
    return listing.describe_model(runtime, name, admin=admin)


@router.put("/v1/models/{name}/live", summary="Promote or roll back")
def promote_version(name: Name, request: PromoteRequest, runtime: RuntimeDep) -> ModelDetail:
    """Make a stored version the one that the bare name means, on every replica."""
    runtime.storage.registry.promote(name, request.version)
    return listing.describe_model(runtime, name, admin=True)


@router.delete("/v1/models/{name}", summary="Delete a model")
def delete_model(name: Name, storage: StorageDep, force: bool = False) -> DeletedVersions:
    """All its versions. Since one of them is live, this needs `force=true`."""
    return DeletedVersions(id=name, deleted=storage.registry.delete(name, None, force=force))


@router.delete("/v1/models/{name}/versions/{version}", summary="Delete a version")
def delete_version(
    name: Name, version: Annotated[int, Path(examples=[2])], storage: StorageDep
) -> DeletedVersions:
    """Any but the live one. Its number is never used again."""
    return DeletedVersions(id=name, deleted=storage.registry.delete(name, version, force=False))


@router.post("/v1/models", summary="Import a hub model", status_code=202)
async def import_model(
    request: ImportRequest, settings: SettingsDep, storage: StorageDep, submit: SubmitDep
) -> Job:
    """A job that copies a model from the Hugging Face hub into the registry as a new version."""
    if not any(fnmatchcase(request.source, pattern) for pattern in settings.import_allow):
        raise ForbiddenError(
            f"{request.source} is not on this server's allow-list. Add it to "
            "HEADWATER_IMPORT_ALLOW, which takes patterns such as `google-bert/*`.",
            code="import_not_allowed",
            param="source",
        )
    storage.catalog.check_trainable(request.name, None)
    return await submit("import_model", request)
