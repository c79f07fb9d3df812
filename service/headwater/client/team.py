"""The client's methods for keys and the history."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from headwater.client.display import Tabular, flatten
from headwater.client.resources import Resources, path_of
from headwater.schemas import history
from headwater.schemas.keys import Identity, Key, KeyDetail, KeyList, NewKey, Role


class History(history.HistoryPage, Tabular):
    def _rows(self) -> Iterable[dict[str, Any]]:
        return map(flatten, self.data)


class TeamCalls(Resources):
    """A key is given by its id or its name. `expires` is a time, or seconds since 1970."""

    def me(self) -> Identity:
        """The name, role and limits of this client's key."""
        return Identity.model_validate(self._connection.get("v1/me"))

    def create_key(self, name: str, role: Role, **fields: Any) -> NewKey:
        """The reply's `key` is the secret, which is never shown again."""
        body = _with_seconds({"name": name, "role": role} | fields)
        reply = self._connection.send("POST", "v1/keys", json=body)
        return NewKey.model_validate_json(reply.content)

    def keys(self, *, revoked: bool = False) -> list[Key]:
        return KeyList.model_validate(self._connection.get("v1/keys", revoked=revoked)).data

    def key(self, key: Key | str) -> KeyDetail:
        """For a member, with what it has made."""
        return KeyDetail.model_validate(self._connection.get(_path(key)))

    def change_key(self, key: Key | str, **limits: Any) -> Key:
        """Limits that are left out stay as they are, and None removes one."""
        reply = self._connection.send("PATCH", _path(key), json=_with_seconds(limits))
        return Key.model_validate_json(reply.content)

    def revoke_key(self, key: Key | str, *, force: bool = False) -> None:
        """The last admin key needs `force`."""
        self._connection.send("DELETE", _path(key), params={"force": force})

    def history(
        self, model: str | None = None, *, key: str | None = None, limit: int | None = 100
    ) -> History:
        """The latest `limit` changes and deletions, or with None all of them."""
        reply = self._connection.get_pages("v1/history", limit, model=model, key=key)
        return History.model_validate(reply)


def _path(key: Key | str) -> str:
    return path_of("keys", key if isinstance(key, str) else key.id)


def _with_seconds(fields: dict[str, Any]) -> dict[str, Any]:
    expires = fields.get("expires")
    return fields | {"expires": expires.timestamp()} if isinstance(expires, datetime) else fields
