"""The one place where an exception becomes an error reply."""

import difflib
from collections.abc import Collection
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from headwater.errors import HeadwaterError, InvalidError, NotFoundError
from headwater.failures import detail
from headwater.schemas.base import ErrorReply

HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    409: {"x-should-retry": "false"},  # OpenAI's client would otherwise retry
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}
MEANINGS = {
    401: "The API key is missing or wrong.",
    403: "The key, host or origin may not do this.",
    404: "No such model, version, data set or job.",
    409: "The request conflicts with what is stored.",
    413: "The request or its reply is past a size limit.",
    422: "A field or the data is at fault; the message says which, and how to mend it.",
    424: "The model's files cannot be downloaded, or are damaged.",
    429: "The server is at capacity. Try again after `Retry-After` seconds.",
    503: "The database or the file store is away.",
    507: "The server's disk is full.",
}
_ERROR = {"$ref": "#/components/schemas/ErrorReply"}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    # By reference: given the model, FastAPI would file it under each route's own media type.
    status: {"description": meaning, "content": {"application/json": {"schema": _ERROR}}}
    for status, meaning in MEANINGS.items()
}
DOCUMENTED[400] = {  # uvicorn's own reply, before any route is chosen
    "description": "Not valid HTTP, or a URL of over 64 KiB.",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}


def error_response(error: HeadwaterError) -> Response:
    return Response(
        ErrorReply(error=detail(error)).model_dump_json(),
        error.status,
        HEADERS.get(error.status),
        "application/json",
    )


async def on_http_error(request: Request, error: Exception) -> Response:
    """Starlette's own refusals, such as an unknown path or method."""
    assert isinstance(error, HTTPException)
    route = f"{request.method} {request.url.path[:80]}"
    failure: HeadwaterError = InvalidError(f"{route}: {error.detail}")
    if error.status_code in (404, 405):
        code = "route_not_found" if error.status_code == 404 else "method_not_allowed"
        failure = NotFoundError(f"There is no route {route}. /docs lists them.", code=code)
        failure.status = error.status_code
    response = error_response(failure)
    response.headers.update(error.headers or {})
    return response


def invalid_request(error: RequestValidationError, fields: Collection[str]) -> InvalidError:
    """pydantic's findings in words, without the input. `fields` are the body's known names."""
    findings = [(_place(found, error.body), found) for found in error.errors()[:100]]
    # A union reports once for each branch. The deepest finding is from the branch that was meant.
    findings.sort(key=lambda pair: (-len(pair[0]), pair[1]["type"].endswith("_type")))
    sentences: dict[str, str] = {}
    seen: set[tuple[str | int, ...]] = set()
    for place, found in findings:
        param = "".join(f"[{p}]" if isinstance(p, int) else f".{p[:64]}" for p in place).lstrip(".")
        if tuple(place) not in seen:
            sentences[param] = _sentence(param, found, fields if len(place) == 1 else ())
        seen.update(tuple(place[:depth]) for depth in range(len(place) + 1))
    codes = {"extra_forbidden": "unknown_field", "missing": "missing_field"}
    return InvalidError(
        " ".join(list(sentences.values())[:3]),
        code=codes.get(findings[0][1]["type"], "invalid_field"),
        param=next(iter(sentences)) or None,
    )


def _place(found: dict[str, Any], body: Any) -> list[str | int]:
    """The finding's path in the request, less the names of a union's branches."""
    origin, *steps = found["loc"]
    if origin != "body":
        return list(steps[:1])
    place = []
    for index, step in enumerate(steps, 1):
        in_list = isinstance(body, list) and isinstance(step, int) and step < len(body)
        if in_list or (isinstance(body, dict) and step in body):
            place.append(step)
            body = body[step]
        elif found["type"] == "missing" and index == len(steps):
            place.append(step)
    return place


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
