"""Turns exceptions into HTTP error replies."""

from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from headwater.api.error_codes import STATUSES
from headwater.api.rate_limits import RateLimitedError
from headwater.errors import HeadwaterError, InvalidError, MethodNotAllowedError, NotFoundError
from headwater.failures import detail
from headwater.schemas.base import ErrorReply

HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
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
    "description": "Not valid HTTP, a URL of over 64 KiB, or headers of over 128 KiB.",
    "content": {"text/plain": {"schema": {"type": "string"}}},
}


def error_response(error: HeadwaterError) -> Response:
    body = ErrorReply(error=detail(error)).model_dump_json()
    headers = HEADERS.get(error.status)
    if isinstance(error, RateLimitedError):
        headers = {"Retry-After": str(error.retry_after)}
    return Response(body, error.status, headers, "application/json")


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
