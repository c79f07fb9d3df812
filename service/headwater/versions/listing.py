"""Describes models: their versions in the catalog, and whether this process has loaded them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from headwater.engine.runtime import Runtime
from headwater.errors import HeadwaterError
from headwater.schemas.models import Model, ModelDetail, Version
from headwater.storage import hub
from headwater.storage.model_version import ModelVersion
from headwater.versions.execution import describe_execution
from headwater.versions.redaction import for_inference_key


def list_models(runtime: Runtime) -> list[Model]:
    _refresh(runtime)
    live = sorted(runtime.storage.catalog.live(), key=lambda version: version.name)
    return [Model(**_fields(runtime, version)) for version in live]


def describe_model(runtime: Runtime, name: str, *, admin: bool) -> ModelDetail:
    _refresh(runtime)
    live = runtime.storage.catalog.resolve(name.partition("@")[0])
    versions = [
        Version(
            version=version.version,
            live=version.version == live.version,
            created=int(version.created),
            revision=version.revision,
            metrics=version.record.get("metrics"),
            record=version.record if admin else for_inference_key(version.record),
        )
        for version in runtime.storage.catalog.versions(live.name)
    ]
    asked = runtime.storage.catalog.resolve(name)
    execution = None
    if asked.kind and (loaded := runtime.loaded(asked)):
        lowered = runtime.kind(asked).low_precision
        execution = describe_execution(loaded, runtime.settings.precision, lowered)
    return ModelDetail(**_fields(runtime, asked), execution=execution, versions=versions)


def _refresh(runtime: Runtime) -> None:
    if runtime.storage.catalog.connected:
        with suppress(HeadwaterError):
            runtime.storage.catalog.refresh()


def _fields(runtime: Runtime, version: ModelVersion) -> dict[str, Any]:
    loaded = runtime.loaded(version) if version.kind else None
    if version.artifact:
        origin, source = "stored", version.record.get("source")
    else:
        origin = "built_in" if version == hub.BUILT_INS.get(version.name) else "flag"
        source = None if Path(version.source).is_absolute() else version.source
    return {
        "id": version.name,
        "created": int(version.created),
        "kind": version.kind,
        "method": version.record.get("method"),
        "version": version.version,
        "origin": origin,
        "source": source,
        "revision": version.revision,
        "metrics": version.record.get("metrics"),
        "loaded": loaded is not None,
        "precision": loaded.precision if loaded else None,
        "probes": loaded.probes if loaded else [],
        "download": hub.downloads.get(version.source),
        "error": runtime.failures.get(version.name),
        "notices": loaded.notices if loaded else [],
    }
