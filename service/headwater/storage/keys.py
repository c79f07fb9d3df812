"""Makes, lists, changes and revokes named keys. A key's row is kept for good."""

import secrets
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from headwater.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from headwater.schemas.keys import (
    ROLE_OF_FIELD,
    Key,
    KeyChanges,
    KeyDetail,
    KeyRequest,
    KeyUsage,
    NewKey,
)
from headwater.settings import Settings
from headwater.storage.callers import RESERVED_NAMES, current_caller
from headwater.storage.database import Database
from headwater.storage.history import record_change
from headwater.storage.keyring import Keyring, caller_of, check_active, hash_of
from headwater.storage.quotas import stored_bytes, unfinished_job_count
from headwater.storage.registry import Registry
from headwater.storage.schema import api_keys, datasets, jobs, models
from headwater_models.notices import Notice

_UNREVOKED = api_keys.c.revoked.is_(None)


class Keys:
    def __init__(
        self, settings: Settings, database: Database, registry: Registry, keyring: Keyring
    ) -> None:
        self._settings_have_admin = bool(settings.api_key)
        self._database = database
        self._registry = registry
        self._keyring = keyring

    def create(self, request: KeyRequest) -> NewKey:
        id, secret = f"key_{uuid.uuid4().hex[:20]}", f"hw_{secrets.token_hex(32)}"
        values = request.model_dump(exclude={"replaces"})
        _check_fields(request.role, values)
        was_open = not self._keyring.required
        with self._changing() as connection:
            owner = id if request.role == "member" else None
            if request.replaces:
                replaced = _replaced_key(connection, request)
                values |= _inherited_limits(replaced, request)
                owner = replaced.owner
                _revoke(connection, replaced)
            _check_name_free(connection, request.name)
            if request.role != "admin" and not self._has_admin(connection):
                raise ConflictError(
                    "This server has no admin key, and once it has any key, every request needs "
                    "one. First make a key with the `role` admin, and use that to make this one.",
                    code="first_key_not_admin",
                    param="role",
                )
            insert = api_keys.insert().values(id=id, owner=owner, created=time.time(), **values)
            insert = insert.values(hash=hash_of(secret.encode())).returning(api_keys)
            row = connection.execute(insert).one()
            record_change(connection, "create_key", subject=id, after=values)
            notices = [_KEYS_NOW_REQUIRED] if was_open else []
            if request.expires and request.role == "admin" and not self._has_admin(connection, id):
                notices.append(_ONLY_ADMIN_EXPIRES)
        return NewKey(**dict(_shown(row)), key=secret, notices=notices)

    def change(self, reference: str, changes: KeyChanges) -> Key:
        """Sets the fields that `changes` was given."""
        with self._changing() as connection:
            row = _find(connection, reference)
            if row.revoked is not None:
                raise ConflictError(
                    f"The key {row.name!r} is revoked, which cannot be undone. To make another "
                    f'with its things, send "replaces": "{row.id}" to POST /v1/keys.',
                    code="key_revoked",
                )
            given = changes.model_dump(exclude_unset=True)
            _check_fields(row.role, given)
            if after := {name: new for name, new in given.items() if new != getattr(row, name)}:
                connection.execute(api_keys.update().filter_by(id=row.id).values(after))
                before, named = {name: getattr(row, name) for name in after}, {"name": row.name}
                record_change(
                    connection, "change_key", subject=row.id, before=named | before, after=after
                )
            return _shown(_find(connection, row.id))

    def revoke(self, reference: str, *, force: bool = False) -> None:
        with self._changing() as connection:
            row = _find(connection, reference)
            is_admin = row.role == "admin" and _shown(row).status == "active"
            if is_admin and not force and not self._has_admin(connection, besides=row.id):
                raise ConflictError(
                    f"{row.name!r} is the last admin key. Make another first, or add `force=true`. "
                    "After that, only `headwater admin-key` on the server can make one.",
                    code="last_admin_key",
                    param="force",
                )
            _revoke(connection, row)

    def list(self, *, revoked: bool = False) -> list[Key]:
        """Oldest first."""
        query = api_keys.select().order_by(api_keys.c.created)
        return list(map(_shown, self._database.rows(query if revoked else query.where(_UNREVOKED))))

    def describe(self, reference: str) -> KeyDetail:
        with self._database.connect() as connection:
            row = _find(connection, reference)
            return KeyDetail(**dict(_shown(row)), usage=row.owner and _usage(connection, row.owner))

    def _has_admin(self, connection: sa.Connection, besides: str = "") -> bool:
        query = api_keys.select().where(api_keys.c.role == "admin", api_keys.c.id != besides)
        statuses = [_shown(row).status for row in connection.execute(query)]
        return self._settings_have_admin or "active" in statuses

    @contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        with self._registry.changing() as connection:
            # This replica may not know yet that the caller's key was revoked through another.
            if id := current_caller.get().id:
                check_active(caller_of(_find(connection, id)))
            yield connection
        with suppress(UnavailableError):
            self._keyring.refresh()


_KEYS_NOW_REQUIRED = Notice(
    "keys_required",
    "This is the server's first key, so from now on every request needs one. Keep it: it is shown "
    "only once. The client and the command line read it from HEADWATER_API_KEY.",
)
_ONLY_ADMIN_EXPIRES = Notice(
    "only_admin_expires",
    "This is the only admin key, and it expires. After that, only `headwater admin-key` on the "
    "server can make another.",
)


def _find(connection: sa.Connection, reference: str, param: str = "id") -> sa.Row[Any]:
    """By its id, or by the name of a key that is not revoked."""
    conditions = api_keys.c.id == reference, _UNREVOKED & (api_keys.c.name == reference)
    for condition in conditions if reference.isprintable() else ():
        if row := connection.execute(api_keys.select().where(condition)).first():
            return row
    raise NotFoundError(
        f"There is no key {reference[:8]}…. Give its id or name, which GET /v1/keys lists, and "
        "never its secret. The keys in the server's settings can be changed only there.",
        code="key_not_found",
        param=param,
    )


def _shown(row: sa.Row[Any]) -> Key:
    expired = row.expires is not None and row.expires <= time.time()
    status = "revoked" if row.revoked is not None else "expired" if expired else "active"
    return Key.model_validate(row._asdict() | {"status": status})


def _usage(connection: sa.Connection, owner: str) -> KeyUsage:
    names = sa.select(models.c.name).where(models.c.live_version.is_not(None))
    ids = sa.select(datasets.c.id).filter_by(owner=owner).order_by(datasets.c.created)
    return KeyUsage(
        jobs=unfinished_job_count(connection, jobs.c.owner == owner),
        storage_bytes=stored_bytes(connection, owner),
        datasets=list(connection.scalars(ids)),
        models=sorted(connection.scalars(names.filter_by(owner=owner))),
    )


def _revoke(connection: sa.Connection, row: sa.Row[Any]) -> None:
    if row.revoked is None:
        connection.execute(api_keys.update().filter_by(id=row.id).values(revoked=time.time()))
        before = {"name": row.name, "role": row.role}
        record_change(connection, "revoke_key", subject=row.id, before=before)


def _replaced_key(connection: sa.Connection, request: KeyRequest) -> sa.Row[Any]:
    row = _find(connection, str(request.replaces), "replaces")
    if row.role != request.role:
        raise InvalidError(
            f"The key {row.name!r} has the role {row.role}, so its replacement must too.",
            code="incompatible_options",
            param="role",
        )
    heirs = api_keys.select().where(_UNREVOKED, api_keys.c.id != row.id).filter_by(owner=row.owner)
    if row.owner and (heir := connection.execute(heirs).first()):
        raise InvalidError(
            f"The key {row.id} was already replaced by {heir.id}. Replace that one.",
            code="incompatible_options",
            param="replaces",
        )
    return row


def _inherited_limits(replaced: sa.Row[Any], request: KeyRequest) -> dict[str, Any]:
    """So that a new secret never widens a key by omission. An expiry that has passed is dropped."""
    names = KeyChanges.model_fields.keys() - request.model_fields_set
    if replaced.expires is not None and replaced.expires <= time.time():
        names -= {"expires"}
    return {name: getattr(replaced, name) for name in names}


def _check_name_free(connection: sa.Connection, name: str) -> None:
    if name in RESERVED_NAMES:
        message = f"The history uses {name!r} for a caller without a named key. Choose another."
        raise ConflictError(message, code="name_taken", param="name")
    if connection.execute(api_keys.select().where(_UNREVOKED).filter_by(name=name)).first():
        raise ConflictError(
            f"There is a key named {name!r}. Choose another name, or name it in `replaces` too, "
            "which revokes it.",
            code="name_taken",
            param="name",
        )


def _check_fields(role: str, values: Mapping[str, Any]) -> None:
    for field, needed in ROLE_OF_FIELD.items():
        if values.get(field) is not None and role != needed:
            raise InvalidError(
                f"`{field}` is only for keys of the role {needed}. Leave it out.",
                code="incompatible_options",
                param=field,
            )
    if (expires := values.get("expires")) is not None and expires <= time.time():
        raise InvalidError(
            "`expires` is in the past. Give a time, as seconds since 1970 or in ISO 8601, and not "
            "a duration.",
            code="invalid_field",
            param="expires",
        )
