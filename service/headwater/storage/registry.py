"""Changes to stored models: publish, promote and delete, each in one transaction."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headwater.errors import ConflictError, NotFoundError, UnavailableError
from headwater.storage.artifacts import Artifacts
from headwater.storage.callers import current_caller
from headwater.storage.catalog import Catalog, kind_conflict, stored_version
from headwater.storage.database import Database
from headwater.storage.datasets import check_unchanged
from headwater.storage.history import record_change
from headwater.storage.idempotency import current_idempotency, key_reused
from headwater.storage.job_inputs import unfinished_jobs
from headwater.storage.model_version import STORED, UPLOADED, ModelVersion
from headwater.storage.ownership import check_may_publish, check_model_owner
from headwater.storage.quotas import check_storage_quota
from headwater.storage.schema import installation, models, policies, versions
from headwater.version import __version__
from headwater_models.card import read_card

Verdict = tuple[dict[str, Any], bool]
"""A version's record, and whether it goes live."""


@dataclass(frozen=True)
class Origin:
    """The job and stage that publish a version. A stage publishes once, even if it is rerun."""

    job_id: str
    stage: str
    fence: Callable[[sa.Connection], None]
    """Runs in the transaction, and raises if this attempt may no longer publish."""


class Registry:
    def __init__(self, database: Database, artifacts: Artifacts, catalog: Catalog) -> None:
        self._database = database
        self._artifacts = artifacts
        self._catalog = catalog

    def publish(
        self, name: str, kind: str, folder: Path, record: dict[str, Any], *, promote: bool
    ) -> ModelVersion:
        """Store a folder as the name's next version. A name's first version always goes live."""
        return self.publish_with_decision(name, kind, folder, lambda: (record, promote))

    def publish_with_decision(
        self,
        name: str,
        kind: str,
        folder: Path,
        decide: Callable[[], Verdict],
        origin: Origin | None = None,
    ) -> ModelVersion:
        """Like `publish`, but `decide` compares the folder with the live version first. It is
        called again if the live version changes before the new one is stored.

        A request that is retried with its `Idempotency-Key` gets the version that it stored first.
        """
        self._catalog.check_trainable(name, None)
        if needs := _base_key(folder):
            self._catalog.check_base(needs)
        retry = {}
        if not origin and (idempotency := current_idempotency.get()):
            retry = {
                "idempotency_key": idempotency.key,
                "fingerprint": idempotency.fingerprint(kind),
            }
        while True:
            live = self._catalog.stored_live(name)
            try:
                record, promote = decide()
            except NotFoundError:
                if self._catalog.stored_live(name) == live:
                    raise
                continue  # it was deleted during the comparison
            row = {
                "name": name,
                "kind": kind,
                "record": record | {"headwater_version": __version__},
                "needs": needs,
                "size": sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()),
                "artifact": self._artifacts.put(folder),
                "created": time.time(),
                **retry,
            }
            if published := self._commit(row, promote, live.version if live else None, origin):
                return published

    def _commit(
        self, row: dict[str, Any], promote: bool, live: int | None, origin: Origin | None
    ) -> ModelVersion | None:
        """None if `live` is no longer the live version. Discards the row's files if unused."""
        try:
            with self.changing() as connection:
                published = _by_idempotency_key(connection, row)
                if origin:
                    origin.fence(connection)
                    published = _by_stage(connection, origin.job_id, origin.stage)
                    row |= {"job_id": origin.job_id, "stage": origin.stage}
                if not published and _live_version(connection, row["name"]) == live:
                    published = _insert(connection, row, promote)
        except UnavailableError:
            raise  # the commit may have succeeded, so keep the files; if not, a sweep removes them
        except BaseException:
            self._artifacts.discard(row["artifact"])
            raise
        if not published or published.artifact != row["artifact"]:
            self._artifacts.discard(row["artifact"])
        return published

    def published(self, job_id: str, stage: str) -> ModelVersion | None:
        with self._database.connect() as connection:
            return _by_stage(connection, job_id, stage)

    def promote(self, name: str, version: int) -> None:
        self._check_stored(name)
        with self.changing() as connection:
            _version_numbers(connection, name, version)
            check_model_owner(connection, name)
            _record_promotion(connection, name, _live_version(connection, name), version)
            _set_live(connection, name, version)

    def delete(self, name: str, version: int | None, *, force: bool) -> list[int]:
        """Delete one version, or all. The live one needs `force` and must be the last."""
        self._check_stored(name)
        with self.changing() as connection:
            present = _version_numbers(connection, name, version)
            check_model_owner(connection, name)
            numbers = present if version is None else [version]
            live = _live_version(connection, name)
            whole = numbers == present
            if (whole and not force) or (not whole and version == live):
                raise ConflictError(
                    f"{name}@{live} is live. Make another version live first, or delete the whole "
                    f"model with DELETE /v1/models/{name}?force=true.",
                    code="version_is_live",
                )
            keys = [f"{name}@{number}" for number in numbers]
            _check_no_dependents(connection, keys)
            _check_no_jobs(connection, {name, *keys})
            action = "delete_model" if whole else "delete_version"
            before = {"versions": numbers, "live": live}
            record_change(connection, action, model=name, version=version, before=before)
            artifacts = _delete_rows(connection, name, None if whole else version)
            _set_live(connection, name, None if whole else live)  # also marks the name as changed
        self._artifacts.discard(*artifacts)
        self._database.erase_deleted()
        return numbers

    def _check_stored(self, name: str) -> None:
        self._catalog.refresh()
        if self._catalog.resolve(name, param="name").artifact is None:
            raise ConflictError(
                f"{name!r} is a built-in or a --model flag, so it has no stored versions.",
                code="not_stored",
                param="name",
            )

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """A write transaction after which every replica's catalog and keyring reload."""
        with self._database.write() as connection:
            yield connection
            generation = installation.c.generation
            connection.execute(installation.update().values(generation=generation + 1))
        with suppress(UnavailableError):
            self._catalog.refresh()


def _insert(connection: sa.Connection, row: dict[str, Any], promote: bool) -> ModelVersion:
    name = row["name"]
    check_may_publish(connection, name)
    uploaded = UPLOADED in row["record"]
    if not uploaded:
        check_unchanged(connection, row["record"])
    present = connection.scalar(sa.select(versions.c.kind).where(versions.c.name == name).limit(1))
    if present not in (None, row["kind"]):
        raise kind_conflict(name, present, row["kind"])
    if row["needs"]:
        base, _, number = row["needs"].partition("@")
        _version_numbers(connection, base, int(number))
    model = connection.execute(models.select().where(models.c.name == name)).first()
    version = model.last_version + 1 if model else 1
    before = model.live_version if model else None
    live = version if promote or not before else before
    owner = model.owner if model and before else current_caller.get().owner
    change = models.update().where(models.c.name == name) if model else models.insert()
    connection.execute(
        change.values(name=name, last_version=version, live_version=live, owner=owner)
    )
    insert = versions.insert().values(version=version, **row).returning(versions)
    stored = stored_version(connection.execute(insert).one())
    check_storage_quota(connection)
    if uploaded:
        record_change(connection, "upload_version", model=name, version=version)
    _record_promotion(connection, name, before, live)
    return stored


def _record_promotion(connection: sa.Connection, name: str, was: int | None, live: int) -> None:
    if live != was:
        before, after = {"live": was}, {"live": live}
        record_change(connection, "promote", model=name, version=live, before=before, after=after)


def _live_version(connection: sa.Connection, name: str) -> int | None:
    return connection.scalars(sa.select(models.c.live_version).filter_by(name=name)).first()


def _set_live(connection: sa.Connection, name: str, version: int | None) -> None:
    connection.execute(models.update().where(models.c.name == name).values(live_version=version))


def _delete_rows(connection: sa.Connection, name: str, version: int | None) -> list[str]:
    """Delete the rows that belong to a version, or to the whole model. Return their artifacts."""
    artifacts: list[str] = []
    for table, policy in reversed(policies()):
        if policy.model and (version is None or policy.version):
            removal = table.delete().where(table.c[policy.model] == name)
            if version is not None and policy.version:
                removal = removal.where(table.c[policy.version] == version)
            for row in connection.execute(removal.returning(table)).mappings():
                artifacts += filter(None, (row[column] for column in policy.files))
    return artifacts


def _by_stage(connection: sa.Connection, job_id: str, stage: str) -> ModelVersion | None:
    row = connection.execute(versions.select().filter_by(job_id=job_id, stage=stage)).first()
    return stored_version(row) if row else None


def _by_idempotency_key(connection: sa.Connection, row: dict[str, Any]) -> ModelVersion | None:
    if key := row.get("idempotency_key"):
        for earlier in connection.execute(versions.select().filter_by(idempotency_key=key)).all():
            if earlier.fingerprint != row["fingerprint"]:
                raise key_reused(stored_version(earlier).key)
            return stored_version(earlier)
    return None


def _version_numbers(connection: sa.Connection, name: str, version: int | None) -> list[int]:
    """A stored name's version numbers, which must include `version`."""
    query = sa.select(versions.c.version).where(versions.c.name == name)
    if not (numbers := sorted(connection.scalars(query))):
        raise NotFoundError(f"There is no stored model {name!r}.", code="model_not_found")
    if version is not None and version not in numbers:
        raise NotFoundError(
            f"Model {name!r} has no version {version}. It has {numbers[-20:]}.",
            code="version_not_found",
            param="version",
        )
    return numbers


def _base_key(folder: Path) -> str | None:
    """The stored version that the folder's card names as the `source` of its encoder."""
    source: str = ((read_card(folder) or {}).get("encoder") or {}).get("source", "")
    return source.removeprefix(STORED) if source.startswith(STORED) else None


def _check_no_dependents(connection: sa.Connection, keys: list[str]) -> None:
    for row in connection.execute(versions.select().where(versions.c.needs.in_(keys))).all():
        if f"{row.name}@{row.version}" not in keys:
            raise ConflictError(
                f"{row.name}@{row.version} uses the weights of {row.needs}. Delete it first.",
                code="version_in_use",
            )


def _check_no_jobs(connection: sa.Connection, references: set[str]) -> None:
    for job_id, inputs in unfinished_jobs(connection):
        if needed := references.intersection(inputs.models.values()):
            raise ConflictError(
                f"Job {job_id} needs model {min(needed)}. Wait for the job, or cancel it.",
                code="version_in_use",
            )
