"""Gives each request an id, a log line and a latency metric, and each exception an error reply."""

import asyncio
import logging
import random
import re
import time

from prometheus_client import CollectorRegistry
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater.api.errors import error_response
from headwater.api.request_metrics import Finished, RequestMetrics
from headwater.api.routing import DIRECT_ROUTES
from headwater.failures import explain
from headwater.logs import Fields, log_many, request_id
from headwater.storage.callers import NOBODY
from headwater.storage.read_locks import read_scope

POLLED_ROUTES = ("/healthz", "/readyz", "/metrics", "/v1/jobs/{id}")  # logged at debug level
_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
log = logging.getLogger("headwater.requests")


class RequestMiddleware:
    """Pure ASGI, since Starlette's BaseHTTPMiddleware hides a client's disconnect."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._metrics = RequestMetrics(registry)
        self._finished: list[Finished] = []
        self._ids = random.Random()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        id = _offered_id(scope) or self._ids.randbytes(8).hex()
        request_id.set(id)
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            with read_scope():  # files that the request opens stay until its reply ends
                if direct := DIRECT_ROUTES.get((scope["method"], scope["path"])):
                    scope["route"], handler = direct
                    response = await handler(Request(scope, receive))
                    await response(scope, receive, send_with_headers)
                else:
                    await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise  # the reply has begun; uvicorn closes the connection to signal the error
            await error_response(explain(error, id))(scope, receive, send_with_headers)
        finally:
            self._record(scope, status, time.perf_counter() - started, id)

    def _record(self, scope: Scope, status: int, seconds: float, id: str) -> None:
        # The route's template, because a path or a query may hold the caller's text.
        route = getattr(scope.get("route"), "path", "unmatched")
        method = scope["method"] if route != "unmatched" and status != 405 else "other"
        key = scope["state"].get("caller", NOBODY).name
        if not self._finished:  # the requests of one batch end together, and are recorded together
            asyncio.get_running_loop().call_soon(self._flush, scope)
        self._finished.append(Finished(method, route, status, seconds, key, id))

    def _flush(self, scope: Scope) -> None:
        finished, self._finished = self._finished, []
        scope["app"].state.process.count(finished, self._metrics)
        for level, polled in ((logging.INFO, False), (logging.DEBUG, True)):
            lines = [_fields(one) for one in finished if (one.route in POLLED_ROUTES) == polled]
            log_many(log, level, "Request", lines)


def _offered_id(scope: Scope) -> str | None:
    for name, value in scope["headers"]:
        if name == b"x-request-id":
            return str(value, "ascii") if _REQUEST_ID.fullmatch(value) else None
    return None


def _fields(request: Finished) -> Fields:
    return {
        "method": request.method,
        "route": request.route,
        "status": request.status,
        "ms": round(request.seconds * 1e3),
        "key": request.key,
        "request_id": request.id,
    }
