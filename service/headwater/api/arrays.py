"""Replies that hold arrays, written without making a Python float of each number."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from fastapi import Request, Response
from numpy.typing import NDArray
from safetensors.numpy import save

from headwater.api.pictures import PICTURES
from headwater.schemas.base import ModelReply

BINARY = "application/octet-stream"
BINARY_CONTENT: dict[str, Any] = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
BINARY_OR_PICTURES: dict[int | str, dict[str, Any]] = {
    200: {"content": BINARY_CONTENT | PICTURES[200]["content"]}
}
# Python lets no other thread run during one call of orjson, so long arrays go in pieces.
_NUMBERS_AT_ONCE = 100_000


def wants_binary(request: Request) -> bool:
    return BINARY in request.headers.get("accept", "").lower()


def model_headers(answered: ModelReply) -> dict[str, str]:
    """Which model answered, for a reply whose body has no place to say so."""
    headers = {
        "X-Headwater-Model": answered.model,
        "X-Headwater-Version": str(answered.version),
        "X-Headwater-Precision": answered.precision,
        "X-Headwater-Revision": answered.revision,
        "X-Headwater-Notices": ", ".join(notice.code for notice in answered.notices),
    }
    return {name: value for name, value in headers.items() if value}


def numbers(array: NDArray[np.float32]) -> orjson.Fragment:
    """An array as JSON, for `json_reply`. Infinity becomes null."""
    if array.ndim > 1 and array.size > _NUMBERS_AT_ONCE:
        return orjson.Fragment(orjson.dumps([numbers(part) for part in array]))
    packed = np.ascontiguousarray(array)
    return orjson.Fragment(orjson.dumps(packed, option=orjson.OPT_SERIALIZE_NUMPY))


def json_reply(body: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), media_type="application/json", headers=headers)


def binary_reply(outline: object, arrays: Mapping[str, NDArray[np.float32]]) -> Response:
    """A safetensors file of the arrays, and of `json`: the bytes of the rest of the reply."""
    described = np.frombuffer(orjson.dumps(outline), np.uint8)
    return Response(save({**arrays, "json": described}), media_type=BINARY)
