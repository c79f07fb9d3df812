"""Reads a JSON body within the limits, whatever its Content-Type says."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request

from headwater.api.receiving import SMALL_REQUEST_BYTES, BufferBudget, stream_body
from headwater.api.validation import Detail, errors_in_prefix, invalid_request
from headwater.errors import InvalidError, OverloadedError
from headwater.settings import MIB, Settings

LONG_LIST = 2**13
PREFIX_ITEMS = 2**15
# A body up to the comma or opening bracket of that many items, so that no number is cut in two.
_PREFIX = re.compile(rb"(?:[^,\[{]*+[,\[{]){%d}+" % PREFIX_ITEMS)
# A parsed body can take 30 times its size in memory, so large ones are parsed one at a time.
_LARGE_BODY_THREAD = ThreadPoolExecutor(1, thread_name_prefix="bodies")


@dataclass(frozen=True)
class BodySchema:
    model: type[BaseModel]
    batch_fields: tuple[str, ...]
    """The lists whose length `max_inputs` limits."""


class ParsedRequest(Request):
    """Gives FastAPI a body that is already parsed, and if it is large, already validated."""

    def __init__(self, request: Request, parsed: Any, validated: BaseModel | None = None) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        super().__init__(request.scope, request.receive)
        request.scope["state"]["json"] = parsed
        self._value = parsed if validated is None else validated

    async def body(self) -> bytes:
        """FastAPI only tests whether this is empty, so the real bytes need not be kept."""
        return b"" if self._value is None else b"{}"

    async def json(self) -> Any:
        return self._value


async def read_json(request: Request, schema: BodySchema, settings: Settings) -> ParsedRequest:
    if 0 < request.scope.get("body_bytes", 0) <= min(SMALL_REQUEST_BYTES, settings.max_body_bytes):
        message = await request.receive()  # the whole body is here, so this needs no deadline
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return ParsedRequest(request, _parse(message["body"], schema, settings))
    budget: BufferBudget = request.app.state.buffers
    raw, owner, length = bytearray(), object(), request.headers.get("content-length")
    try:
        async for chunk in stream_body(request, settings, "max_body_bytes"):
            raw += chunk
            if len(raw) <= SMALL_REQUEST_BYTES and str(len(raw)) == length:
                continue  # complete, and parsed at once, so it passes even if the budget is full
            if not budget.reserve(owner, len(raw)):
                raise OverloadedError(
                    "Other requests' bodies have filled max_buffered_bytes, which is "
                    f"{budget.limit:,}. Try again shortly."
                )
        if len(raw) <= SMALL_REQUEST_BYTES:
            return ParsedRequest(request, _parse(raw, schema, settings) if raw else None)
        thread = _LARGE_BODY_THREAD if len(raw) > MIB else None
        in_thread = asyncio.get_running_loop().run_in_executor
        return ParsedRequest(request, *await in_thread(thread, parse_large, raw, schema, settings))
    finally:
        budget.release(owner)


def parse_large(raw: bytearray, schema: BodySchema, settings: Settings) -> tuple[Any, BaseModel]:
    """The parsed JSON and the validated model."""
    if sum(map(raw.count, b",[{")) > 2 * PREFIX_ITEMS and (prefix := _PREFIX.match(raw)):
        _check_prefix(raw[: prefix.end() - 1], schema, settings)
    parsed = _parse(raw, schema, settings)
    if isinstance(parsed, dict):
        _check_short_fields(parsed, schema.model)
    try:
        return parsed, schema.model.model_validate(parsed, from_attributes=True)
    except ValidationError as error:
        raise invalid_request(_details(error), parsed, schema.model.model_fields) from None


def _check_prefix(raw: bytearray, schema: BodySchema, settings: Settings) -> None:
    """Refuse a body by its first items, because parsing millions takes seconds and 500 MB."""
    try:
        prefix = from_json(raw, allow_partial=True)
    except ValueError:
        return  # not valid JSON, which `_parse` reports
    _check_limits(prefix, schema, settings, check_depth=True)
    if errors := errors_in_prefix(_errors(schema.model, prefix), prefix):
        raise invalid_request(errors, prefix, schema.model.model_fields)


def _check_short_fields(body: dict[str, Any], model: type[BaseModel]) -> None:
    """Refuse a mistake in another field before validating a long list, such as a million rows."""
    long = [n for n in model.model_fields if type(v := body.get(n)) is list and len(v) > LONG_LIST]
    if long:
        errors = _errors(model, body | {name: [] for name in long})
        if errors := [one for one in errors if one["loc"][1:] and one["loc"][1] not in long]:
            raise invalid_request(errors, body, model.model_fields)


def _errors(model: type[BaseModel], body: Any) -> list[Detail]:
    try:
        model.model_validate(body, from_attributes=True)
    except ValidationError as error:
        return _details(error)
    return []


def _details(error: ValidationError) -> list[Detail]:
    """In the form of FastAPI's, whose locations start with `body`."""
    return [{**one, "loc": ("body", *one["loc"])} for one in error.errors(include_url=False)]


def _parse(raw: bytes | bytearray, schema: BodySchema, settings: Settings) -> Any:
    try:
        parsed = orjson.loads(raw)  # strict: it refuses NaN, Infinity and lone surrogates
    except orjson.JSONDecodeError as error:
        raise _json_error(error, settings) from None
    containers = raw.count(b"[") + raw.count(b"{")
    _check_limits(parsed, schema, settings, check_depth=containers > settings.max_json_depth)
    return parsed


def _check_limits(body: Any, schema: BodySchema, settings: Settings, *, check_depth: bool) -> None:
    for field in schema.batch_fields if isinstance(body, dict) else ():
        items = body.get(field)
        if not isinstance(items, list) or len(items) <= settings.max_inputs:
            continue
        if field != "prompt" or not isinstance(items[0], int):  # a list of token ids is one input
            raise InvalidError(
                f"`{field}` has more items than max_inputs, which is {settings.max_inputs:,}. "
                "Send fewer in each request, or raise HEADWATER_MAX_INPUTS on the server.",
                code="max_inputs",
                param=field,
            )
    if check_depth:
        settings.enforce("max_json_depth", _depth(body))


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
