"""Serves the routes that change monitoring: its settings, and deleting what it has recorded."""

import secrets
import time

import sqlalchemy as sa
from anyio.to_thread import run_sync

from headwater.classifiers.classify import describe
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError, NotFoundError
from headwater.monitoring.drift import NO_REFERENCE, baseline_of
from headwater.monitoring.feedback import find_predictions
from headwater.monitoring.recorder import Recorder
from headwater.monitoring.settings import OFF, Monitored, read_monitored
from headwater.schemas.monitoring import Monitoring, MonitoringRequest
from headwater.storage import traffic_schema as tables
from headwater.storage.catalog import Catalog
from headwater.storage.history import record_change
from headwater.storage.model_version import ModelVersion
from headwater.storage.schema import versions
from headwater.storage.store import Storage
from headwater_models.notices import Notice


def live_classifier(catalog: Catalog, name: str) -> ModelVersion:
    """The live version of a model that can be monitored. Blocks."""
    catalog.refresh()
    live = catalog.describe(catalog.resolve(name, param="name"))
    if name != live.name:
        raise InvalidError(
            f"Monitoring covers all of a model's versions, so name it as {live.name!r}.",
            code="invalid_field",
            param="name",
        )
    if live.kind != "classifier":
        raise InvalidError(
            f"Only a classifier can be monitored, and {name!r} is a model of kind {live.kind}.",
            code="wrong_model_kind",
            param="name",
        )
    return live


def read_settings(storage: Storage, name: str) -> Monitoring:
    live_classifier(storage.catalog, name)
    monitored = read_monitored(storage.database, name)
    return _reply(storage.catalog, name, monitored.settings if monitored else OFF, [])


async def change_settings(recorder: Recorder, name: str, request: MonitoringRequest) -> Monitoring:
    storage = recorder.runtime.storage
    live = await run_sync(live_classifier, storage.catalog, name)
    notices = []
    if request.sample and await run_sync(baseline_of, storage.catalog, live) is None:
        notices.append(NO_REFERENCE)
    if request.shadow == live.version:
        message = f"Version {live.version} is live, so it is compared only with other versions."
        notices.append(Notice("shadow_is_live", message))
    elif request.shadow:
        await _check_shadow(recorder.runtime, live, request.shadow)
    if deleted := await run_sync(_store_settings, storage, live, request):
        message = f"{deleted:,} kept texts were deleted, as `keep_text` and `keep_days` require."
        notices.append(Notice("texts_deleted", message))
    await run_sync(recorder.models.refresh)
    return _reply(storage.catalog, name, request, notices)


def delete_traffic(storage: Storage, name: str, *, only_texts: bool) -> None:
    """Also what replicas have recorded and not yet written."""
    live_classifier(storage.catalog, name)
    with storage.database.write() as connection:
        now = time.time()
        change = tables.monitoring.update().filter_by(model=name).values(texts_deleted=now)
        connection.execute(change if only_texts else change.values(traffic_deleted=now))
        for table in [tables.traffic_texts] if only_texts else tables.TRAFFIC_TABLES:
            connection.execute(table.delete().filter_by(model=name))
        record_change(connection, "delete_texts" if only_texts else "delete_traffic", model=name)
    storage.database.erase_deleted()


def delete_text(storage: Storage, name: str, prediction_id: str) -> None:
    live_classifier(storage.catalog, name)
    # This waits for the text if a replica has yet to write it.
    find_predictions(storage.database, name, [prediction_id], param="prediction_id")
    removal = tables.traffic_texts.delete().filter_by(model=name, id=prediction_id)
    with storage.database.write() as connection:
        if connection.execute(removal).rowcount:
            record_change(connection, "delete_texts", model=name, before={"texts": 1})
    storage.database.erase_deleted()


def shadow_of(catalog: Catalog, name: str, settings: MonitoringRequest) -> int | None:
    """The shadow version, unless it has been deleted."""
    present = {version.version for version in catalog.versions(name)}
    return settings.shadow if settings.shadow in present else None


def _reply(
    catalog: Catalog, name: str, settings: MonitoringRequest, notices: list[Notice]
) -> Monitoring:
    fields = settings.model_dump() | {"shadow": shadow_of(catalog, name, settings)}
    return Monitoring(model=name, enabled=settings.sample > 0, notices=notices, **fields)


async def _check_shadow(runtime: Runtime, live: ModelVersion, number: int) -> None:
    shadow = runtime.storage.catalog.resolve(f"{live.name}@{number}", param="shadow")
    ours, theirs = [
        describe((await runtime.model(version.key, "classify")).loaded)
        for version in (live, shadow)
    ]
    if "numeric" in (ours.task, theirs.task):
        cause = "Versions are compared by their labels, and a numeric model gives none"
    elif ours.pairs != theirs.pairs:
        cause = f"Only one of {live.key} and {shadow.key} reads pairs of texts"
    else:
        return
    raise InvalidError(
        f"{cause}. Leave `shadow` out, and compare them with POST /v1/evaluations.",
        code="incompatible_options",
        param="shadow",
    )


def _store_settings(storage: Storage, live: ModelVersion, settings: MonitoringRequest) -> int:
    """Returns the number of texts that the new settings do not allow, which are deleted."""
    name, table, texts = live.name, tables.monitoring, tables.traffic_texts
    with storage.database.write() as connection:
        stored = sa.select(versions.c.version).filter_by(name=name).limit(1)
        if live.artifact and connection.scalar(stored) is None:
            raise NotFoundError(f"Model {name!r} has been deleted.", code="model_not_found")
        now = time.time()
        values: dict[str, object] = {"settings": settings.model_dump()}
        row = connection.execute(table.select().filter_by(model=name)).first()
        if (earlier := Monitored.of(row).settings if row else OFF) != settings:
            before, after = earlier.model_dump(), settings.model_dump()
            record_change(connection, "set_monitoring", model=name, before=before, after=after)
        if row:
            # A text that has expired stays so, even if `keep_days` is raised before it is removed.
            oldest = Monitored.of(row).texts_kept_after(now) if settings.keep_text else now
            change = table.update().filter_by(model=name).values(texts_deleted=oldest, **values)
            row = connection.execute(change.returning(table)).one()
        else:
            values |= {"model": name, "traffic_deleted": 0, "texts_deleted": 0}
            insert = table.insert().values(secret=secrets.token_hex(16), **values)
            row = connection.execute(insert.returning(table)).one()
        removal = texts.delete().filter_by(model=name)
        if settings.keep_text:
            removal = removal.where(texts.c.created <= Monitored.of(row).texts_kept_after(now))
        deleted = connection.execute(removal).rowcount
    if deleted:
        storage.database.erase_deleted()
    return deleted
