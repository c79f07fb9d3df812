"""Replies that hold arrays, serialized without converting each number to a Python float."""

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
# orjson holds the GIL for a whole call, so a large array is serialized in slices.
_NUMBERS_AT_ONCE = 100_000


def wants_binary(request: Request) -> bool:
    return BINARY in request.headers.get("accept", "").lower()


def model_headers(reply: ModelReply) -> dict[str, str]:
    """Headers that name the model, for OpenAI and Hugging Face replies, whose bodies cannot."""
    headers = {
        "X-Headwater-Model": reply.model,
        "X-Headwater-Version": str(reply.version),
        "X-Headwater-Precision": reply.precision,
        "X-Headwater-Revision": reply.revision,
        "X-Headwater-Notices": ", ".join(notice.code for notice in reply.notices),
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


def binary_reply(fields: object, arrays: Mapping[str, NDArray[np.float32]]) -> Response:
    """A safetensors file of the arrays. Its tensor `json` holds the other fields, as bytes."""
    json_bytes = np.frombuffer(orjson.dumps(fields), np.uint8)
    return Response(save({**arrays, "json": json_bytes}), media_type=BINARY)
