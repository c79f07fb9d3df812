"""Reads a JSON body within the limits, whatever its Content-Type says."""

import asyncio
from typing import Any

import orjson
from starlette.requests import Request

from headwater.errors import InvalidError
from headwater.settings import Settings

INLINE_BYTES = 2**16  # a larger body is parsed in a thread
BATCH_FIELDS = ("inputs", "input", "prompt", "candidates")


class ParsedRequest(Request):
    """Gives FastAPI a body that is already parsed."""

    def __init__(self, request: Request, raw: bytearray, parsed: Any) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        self._raw = raw
        self._parsed = parsed

    async def body(self) -> bytes:
        return bytes(self._raw)

    async def json(self) -> Any:
        return self._parsed


async def read_json(request: Request, settings: Settings) -> ParsedRequest:
    settings.enforce("max_body_bytes", int(request.headers.get("content-length", 0)))
    raw = bytearray()
    async for chunk in request.stream():
        raw += chunk
        settings.enforce("max_body_bytes", len(raw))
    if len(raw) > INLINE_BYTES:
        return ParsedRequest(request, raw, await asyncio.to_thread(_parse, raw, settings))
    return ParsedRequest(request, raw, _parse(raw, settings) if raw else None)


def _parse(raw: bytearray, settings: Settings) -> Any:
    try:
        parsed = orjson.loads(raw)  # strict: it refuses NaN, Infinity and lone surrogates
    except orjson.JSONDecodeError as error:
        raise _json_error(error, settings) from None
    if isinstance(parsed, dict):
        for field in BATCH_FIELDS:  # before pydantic visits each of a million items
            items = parsed.get(field)
            if isinstance(items, list) and items and not isinstance(items[0], int):  # token ids
                settings.enforce("max_inputs", len(items), param=field)
    if raw.count(b"[") + raw.count(b"{") > settings.max_json_depth:
        settings.enforce("max_json_depth", _depth(parsed))
    return parsed


def _depth(parsed: Any) -> int:
    depth, level = 0, [parsed]
    while level := [value for value in level if type(value) in (dict, list)]:
        depth += 1
        level = [v for value in level for v in (value.values() if type(value) is dict else value)]
    return depth


def _json_error(error: orjson.JSONDecodeError, settings: Settings) -> InvalidError:
    # orjson has one exception for all three causes, so only its message can select the error code.
    if "depth" in error.msg:
        return InvalidError(
            f"The JSON is nested deeper than max_json_depth, which is {settings.max_json_depth}.",
            code="max_json_depth",
        )
    if "surrogate" in error.msg:
        return InvalidError(
            "The body is not valid Unicode: it holds a lone surrogate (half of a pair such as "
            "\\ud83d\\ude00) or bytes that are not UTF-8. Send UTF-8, and cut text at whole "
            "characters.",
            code="invalid_unicode",
        )
    return InvalidError(
        f"The body is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}.",
        code="invalid_json",
    )
