"""Joins the results of an erasure's searches, and says what is left to do."""

from typing import Any

from headwater.schemas.erasures import LISTED, Erasure
from headwater_models.notices import Notice

_IDENTITY = ("id", "model", "version", "message")


def merged(earlier: Erasure | None, later: Erasure) -> Erasure:
    if earlier is None:
        return later
    fields = earlier.model_dump()
    for name, items in later.model_dump(exclude={"dry_run", "texts"}).items():
        joined: dict[object, Any] = {}
        for item in [*fields[name], *items]:
            key = item if isinstance(item, str) else tuple(map(item.get, _IDENTITY))
            joined[key] = _sum(joined[key], item) if key in joined else item
        fields[name] = list(joined.values())
    trained = {
        f"{one['model']}@{one['version']}" for one in fields["versions"] if one["trained_on"]
    }
    fields["unknown_versions"] = [key for key in fields["unknown_versions"] if key not in trained]
    return Erasure.model_validate(fields | {"texts": earlier.texts + later.texts})


def _sum(first: Any, second: Any) -> Any:
    if "count" not in first or isinstance(first, str):
        return first
    ids = {"ids": [*first["ids"], *second["ids"]][:LISTED]} if "ids" in first else {}
    return first | ids | {"count": first["count"] + second["count"]}


def with_notices(result: Erasure, more: list[Notice]) -> Erasure:
    notices = [*result.notices, *more]
    if result.versions:
        message = (
            "The `versions` keep something of the text in their weights or in what they `hold`. "
            "After the erasure, train each again without it, and delete the old version."
        )
        notices.append(Notice("kept_in_versions", message))
    if result.unknown_versions:
        message = (
            "The data of the `unknown_versions` are not all here, and hashes identify only whole "
            "texts. To check those versions, give a whole text as `containing`, with `dry_run`."
        )
        notices.append(Notice("training_unknown", message))
    return result.model_copy(update={"notices": notices})
