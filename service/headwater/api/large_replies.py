"""JSON replies with up to millions of entries, written without blocking the event loop."""

from collections.abc import Mapping
from typing import Any

import orjson
from fastapi import Response
from pydantic import BaseModel

from headwater.engine.threads import off_loop

# orjson and pydantic hold the GIL for a whole call, so a thread alone would not help.
_ENTRIES_PER_CALL = 2000


async def large_reply(
    reply: BaseModel, entries: int, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(
        await large_json(reply, entries), media_type="application/json", headers=headers
    )


async def large_json(reply: BaseModel, entries: int) -> bytes:
    """`entries` is about how many tokens, words or results the reply lists."""
    return await off_loop(entries, lambda: orjson.dumps(reply, default=_fields))


def _fields(model: BaseModel) -> dict[str, Any]:
    return {
        name: _in_slices(value) if isinstance(value, list) else value
        for name, value in vars(model).items()
    }


def _in_slices(items: list[Any]) -> list[Any]:
    if len(items) <= _ENTRIES_PER_CALL:
        return items
    slices = (items[at : at + _ENTRIES_PER_CALL] for at in range(0, len(items), _ENTRIES_PER_CALL))
    return [orjson.Fragment(orjson.dumps(part, default=_fields)[1:-1]) for part in slices]
