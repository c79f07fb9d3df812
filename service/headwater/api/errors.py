"""Turns exceptions and validation errors into HTTP error replies."""

import difflib
from collections.abc import Collection
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from headwater.api.error_codes import STATUSES
from headwater.errors import HeadwaterError, InvalidError, MethodNotAllowedError, NotFoundError
from headwater.failures import detail
from headwater.schemas.base import ErrorReply

HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    409: {"x-should-retry": "false"},  # OpenAI's client would otherwise retry
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}
_ERROR = {"$ref": "#/components/schemas/ErrorReply"}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    # A reference, because FastAPI would list a `model` under each route's own media type.
    status: {"description": meaning, "content": {"application/json": {"schema": _ERROR}}}
    for status, meaning in STATUSES.items()
    if status not in (405, 500)  # these describe no operation's normal behaviour
}
DOCUMENTED[400] = {  # uvicorn's own reply, before any route is chosen
    "description": "Not valid HTTP, or a URL of over 64 KiB.",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}


def error_response(error: HeadwaterError) -> Response:
    body = ErrorReply(error=detail(error)).model_dump_json()
    return Response(body, error.status, HEADERS.get(error.status), "application/json")


async def on_http_error(request: Request, error: Exception) -> Response:
    """Give Starlette's own errors, such as an unknown path or method, the standard error body."""
    assert isinstance(error, HTTPException)
    route = f"{request.method} {request.url.path[:80]}"
    message = f"There is no route {route}. /docs lists them."
    failure = {
        404: NotFoundError(message, code="route_not_found"),
        405: MethodNotAllowedError(message),
    }.get(error.status_code, InvalidError(f"{route}: {error.detail}"))
    response = error_response(failure)
    response.headers.update(error.headers or {})
    return response


def invalid_request(error: RequestValidationError, fields: Collection[str]) -> InvalidError:
    """Describe pydantic's errors without quoting the input. `fields` are the body's field names."""
    details = [(_path(found, error.body), found) for found in error.errors()[:100]]
    # A union reports an error for each branch. The deepest is from the branch the caller meant.
    details.sort(key=lambda pair: (-len(pair[0]), pair[1]["type"].endswith("_type")))
    sentences: dict[str, str] = {}
    seen: set[tuple[str | int, ...]] = set()
    for path, found in details:
        param = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:64]}" for p in path).lstrip(".")
        if tuple(path) not in seen:
            sentences[param] = _sentence(param, found, fields if len(path) == 1 else ())
        seen.update(tuple(path[:depth]) for depth in range(len(path) + 1))
    codes = {"extra_forbidden": "unknown_field", "missing": "missing_field"}
    return InvalidError(
        " ".join(list(sentences.values())[:3]),
        code=codes.get(details[0][1]["type"], "invalid_field"),
        param=next(iter(sentences)) or None,
    )


def _path(found: dict[str, Any], body: Any) -> list[str | int]:
    """An error's location in the request, without the names of union branches."""
    origin, *steps = found["loc"]
    if origin != "body":
        return list(steps[:1])
    path = []
    for index, step in enumerate(steps, 1):
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            path.append(step)
            body = body[step]
        elif found["type"] == "missing" and index == len(steps):
            path.append(step)
    return path


def _sentence(param: str, found: dict[str, Any], fields: Collection[str]) -> str:
    subject = f"`{param}`" if param else "The request's JSON body"
    if found["type"] == "missing":
        return f"{subject} is required."
    if found["type"] == "extra_forbidden":
        close = difflib.get_close_matches(param, list(fields), n=1)
        return f"Unknown field {subject}. " + (
            f"Did you mean `{close[0]}`?" if close else "Remove it; /docs lists the fields."
        )
    message = str(found["msg"]).removeprefix("Value error, ")[:400].rstrip(".") + "."
    return message if found["type"] == "value_error" and not param else f"{subject}: {message}"
