"""The models that a request may name, kept in memory so that lookups need no database.

Lookups by name give only what the current caller may call.
"""

import difflib
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from headwater.errors import (
    ConflictError,
    ForbiddenError,
    HeadwaterError,
    ModelUnavailableError,
    NotFoundError,
    UnavailableError,
)
from headwater.settings import Settings
from headwater.storage import hub, schema
from headwater.storage.artifacts import Artifacts, DamagedError
from headwater.storage.callers import current_caller, name_not_owned
from headwater.storage.database import Database
from headwater.storage.model_version import STORED, ModelVersion

POLL_SECONDS = 0.25
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Snapshot:
    generation: int = -1
    versions: dict[str, dict[int, ModelVersion]] = field(default_factory=dict)
    live: dict[str, ModelVersion] = field(default_factory=dict)
    owners: dict[str, str | None] = field(default_factory=dict)

    def updated(self, generation: int, connection: sa.Connection) -> "_Snapshot":
        """A copy with the changed names read again, and of those only the changed records."""
        models, versions = schema.models, schema.versions
        changed = sa.union(
            *(
                sa.select(t.c.name).where(t.c.generation > self.generation)
                for t in (models, versions)
            )
        )
        record = sa.case((versions.c.generation > self.generation, versions.c.record))
        query = (
            sa.select(models.c.name, models.c.live_version, models.c.owner, record.label("record"))
            .add_columns(*versions.c["version", "kind", "artifact", "created"])
            .outerjoin_from(models, versions, models.c.name == versions.c.name)
            .where(models.c.name.in_(changed))
            .order_by(models.c.name, versions.c.version)
        )
        snapshot = _Snapshot(generation, dict(self.versions), dict(self.live), dict(self.owners))
        for name, group in groupby(connection.execute(query), lambda row: row.name):
            rows, known = list(group), snapshot.versions.pop(name, {})
            snapshot.live.pop(name, None)
            snapshot.owners[name] = rows[0].owner
            if (live := rows[0].live_version) is not None:
                snapshot.versions[name] = {
                    row.version: known[row.version] if row.record is None else stored_version(row)
                    for row in rows
                }
                snapshot.live[name] = snapshot.versions[name][live]
        return snapshot


def stored_version(row: sa.Row[Any]) -> ModelVersion:
    source = f"{STORED}{row.name}@{row.version}"
    revision = row.record.get("revision")
    return ModelVersion(
        row.name, row.version, row.kind, source, revision, row.artifact, row.created, row.record
    )


class Catalog:
    def __init__(self, settings: Settings, database: Database, artifacts: Artifacts) -> None:
        self._offline = settings.offline
        self._database = database
        self._artifacts = artifacts
        self._flagged = {model.name: model for model in map(hub.parse_model_flag, settings.model)}
        self._pretrained = hub.BUILT_INS | self._flagged
        self._stored = _Snapshot()
        self._refreshing = threading.Lock()
        self._erased = 0.0
        self.on_erasure: set[Callable[[], None]] = set()
        """Called after each erasure, on any thread, to empty caches of what derives from texts."""
        self.connected = True
        self.refresh()
        for name in self._flagged.keys() & self._stored.live.keys():
            log.warning("A --model flag hides a stored model", extra={"model": name})

    @property
    def generation(self) -> int:
        """The number of changes to models and keys that it has read."""
        return self._stored.generation

    def refresh(self) -> None:
        """Read what has changed in the registry since the last refresh."""
        with self._refreshing, self._database.connect() as connection:
            state = sa.select(*schema.installation.c["generation", "erased"])
            generation, erased = connection.execute(state).one()
            if erased != self._erased:
                self._erased = erased
                for forget in list(self.on_erasure):
                    forget()
            if generation != self._stored.generation:
                # The number goes down only if the database was rolled back to an earlier state.
                known = self._stored if generation > self._stored.generation else _Snapshot()
                self._stored = known.updated(generation, connection)

    def poll(self, stop: threading.Event) -> None:
        """Refresh periodically until `stop` is set, and track whether the database answers."""
        while not stop.wait(POLL_SECONDS):
            try:
                self.refresh()
                self.connected = True
            except (HeadwaterError, sa.exc.SQLAlchemyError):
                self.connected = False

    def resolve(self, reference: str, *, param: str = "model") -> ModelVersion:
        """Look up `name` (the live version) or `name@3`. Never blocks."""
        name, pinned, number = reference.partition("@")
        caller, stored = current_caller.get(), self._stored
        if caller.models is not None and name not in caller.models:
            raise ForbiddenError(
                f"This key may not call the model {name[:64]!r}. It is only for "
                f"{', '.join(sorted(caller.models)[:20])}. Name one of those as the model.",
                code="model_not_allowed",
                param=param,
            )
        live = self._pretrained.get(name) or stored.live.get(name)
        if live is None or not caller.may_call(name, self._owner(name, stored)):
            raise NotFoundError(self._not_found_message(name), code="model_not_found", param=param)
        if not pinned:
            return live
        versions = {str(version.version): version for version in self.versions(name)}
        if number in versions:
            return versions[number]
        known = ", ".join(list(versions)[-20:])
        raise NotFoundError(
            f"Model {name!r} has no version {number[:20]!r}. It has {known}.",
            code="version_not_found",
            param=param,
        )

    def stored_live(self, name: str) -> ModelVersion | None:
        """The name's live version as the database has it now. Blocks."""
        self.refresh()
        return self._own_live(name)

    def may_call(self, name: str) -> bool:
        return current_caller.get().may_call(name, self._owner(name, self._stored))

    def owns(self, reference: str) -> bool:
        """Whether the caller may change the model, and read its data and files."""
        return current_caller.get().owns(self._owner(reference.partition("@")[0], self._stored))

    def check_owner(self, reference: str, param: str) -> None:
        version = self.resolve(reference, param=param)
        if not self.owns(reference):
            raise ForbiddenError(
                f"This key did not make {version.name!r}. It may call that model, but not change "
                "it, nor read its data or files.",
                code="not_owner",
                param=param,
            )

    def check_base(self, reference: str) -> None:
        """A model's download holds its base's weights. Those of a hub model are no secret."""
        if current_caller.get().role != "admin":
            base = self.resolve(reference, param="base")
            imported = "source" in base.record and "options" not in base.record
            if base.artifact and not imported:
                self.check_owner(reference, "base")

    def current(self, version: ModelVersion) -> ModelVersion | None:
        """The stored version of this name and number as it is now. None if it was deleted."""
        return self._stored.versions.get(version.name, {}).get(version.version)

    def is_pretrained(self, name: str) -> bool:
        """Whether the name is a built-in's or a `--model` flag's."""
        return name in self._pretrained

    def versions(self, name: str) -> list[ModelVersion]:
        """Oldest first."""
        if not self.may_call(name):
            return []
        if name in self._pretrained:
            return [self._pretrained[name]]
        return list(self._stored.versions.get(name, {}).values())

    def live(self) -> list[ModelVersion]:
        live = self._stored.live | self._pretrained
        return [version for name, version in live.items() if self.may_call(name)]

    def to_preload(self) -> list[ModelVersion]:
        """The `--model` flags, then the live stored versions, newest first."""
        stored = [v for v in self._stored.live.values() if v.name not in self._pretrained]
        return [*self._flagged.values(), *sorted(stored, key=lambda v: -v.created)]

    def flags(self) -> list[str]:
        """The `--model` flags, with absolute paths so that another process can use them."""
        return [hub.format_model_flag(self._pretrained[name]) for name in self._flagged]

    def folder(self, version: ModelVersion) -> Path:
        """The version's files on this machine, downloaded and verified. Blocks."""
        if version.artifact is None:
            return hub.fetch(version.source, version.revision, offline=self._offline)
        try:
            return self._artifacts.open(version.artifact)
        except DamagedError as error:
            with suppress(UnavailableError):
                self.refresh()
            if (current := self.current(version)) is None:
                raise NotFoundError(
                    f"Model {version.key} has been deleted.", code="model_not_found", param="model"
                ) from None
            if current.artifact != version.artifact:  # its files were replaced meanwhile
                return self.folder(current)
            raise ModelUnavailableError(
                f"Model {version.key} is damaged: {error}. Make another version live, train it "
                "again, or restore a backup.",
                code="model_damaged",
                param="model",
            ) from error

    def locate(self, source: str, revision: str | None) -> Path:
        """The folder of a base model, from the `source` and `revision` that were saved for it."""
        if not source.startswith(STORED):
            return hub.fetch(source, revision, offline=self._offline)
        name, _, number = source.removeprefix(STORED).partition("@")
        if version := self._stored.versions.get(name, {}).get(int(number)):
            return self.folder(version)
        raise ModelUnavailableError(
            f"This model is based on {name}@{number}, which is not in the registry.", param="model"
        )

    def describe(self, version: ModelVersion) -> ModelVersion:
        """The version with its kind and exact revision, which may take a download. Blocks."""
        if version.artifact or version.kind:
            return version
        folder = self.folder(version)
        revision = hub.revision_of(version.source, folder)
        described = replace(version, kind=hub.kind_of_flag(version, folder), revision=revision)
        self._pretrained = self._pretrained | {version.name: described}
        return described

    def check_trainable(self, name: str, kind: str | None) -> None:
        """Refuse a name that is reserved, or that belongs to another key or kind of model."""
        if name in self._pretrained:
            raise ConflictError(
                f"{name!r} is the name of a built-in or of a --model flag. Choose another name.",
                code="name_taken",
                param="name",
            )
        live = self._own_live(name)
        if live and kind and live.kind != kind:
            raise kind_conflict(name, str(live.kind), kind)

    def _own_live(self, name: str) -> ModelVersion | None:
        stored = self._stored
        if name in stored.live and not current_caller.get().owns(stored.owners[name]):
            raise name_not_owned(name)
        return stored.live.get(name)

    def _owner(self, name: str, stored: _Snapshot) -> str | None:
        return None if name in self._pretrained else stored.owners.get(name)

    def _not_found_message(self, name: str) -> str:
        if "/" in name:
            return (
                "A request names a served model, never a hub id or a path. Serve it with "
                "--model NAME=HUB_ID, or import it with POST /v1/models."
            )
        close = difflib.get_close_matches(name[:64], [model.name for model in self.live()], n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        return f"There is no model {name[:64]!r}.{hint} GET /v1/models lists them."


def kind_conflict(name: str, present: str, wanted: str) -> ConflictError:
    return ConflictError(
        f"{name!r} is a model of kind {present}, so it cannot get a version of kind {wanted}. "
        "Choose another name.",
        code="name_taken",
        param="name",
    )
