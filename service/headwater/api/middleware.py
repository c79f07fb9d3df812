"""Gives each request an id, a log line and a latency metric, and each exception an error reply."""

import logging
import re
import time
import uuid
from functools import cache

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater.api.errors import error_response
from headwater.api.metrics import KeyRequests
from headwater.failures import explain
from headwater.logs import request_id
from headwater.storage.callers import NOBODY
from headwater.storage.read_locks import read_scope

BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300)
POLLED_ROUTES = ("/healthz", "/readyz", "/metrics", "/v1/jobs/{id}")  # logged at debug level
log = logging.getLogger("headwater.requests")


class RequestMiddleware:
    """Pure ASGI, since Starlette's BaseHTTPMiddleware hides a client's disconnect."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        seconds = Histogram(
            "headwater_request_seconds",
            "Time from a request's arrival to the end of its reply.",
            ["method", "route", "status"],
            buckets=BUCKETS,
            registry=registry,
        )
        self._series = cache(seconds.labels)  # `labels` validates and locks at every call
        registry.register(by_key := KeyRequests())
        self._by_key = by_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        offered = Headers(scope=scope).get("x-request-id", "")
        id = offered if re.fullmatch(r"[\w.-]{1,64}", offered, re.ASCII) else uuid.uuid4().hex[:16]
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
                await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if status:
                raise  # the reply has begun; uvicorn closes the connection to signal the error
            await error_response(explain(error, id))(scope, receive, send_with_headers)
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's template, because a path or a query may hold the caller's text.
        route = getattr(scope.get("route"), "path", "unmatched")
        method = scope["method"] if route != "unmatched" and status != 405 else "other"
        key = scope.get("state", {}).get("caller", NOBODY).name
        self._series(method, route, status).observe(seconds)
        self._by_key.add(key, status, seconds)
        log.log(
            logging.DEBUG if route in POLLED_ROUTES else logging.INFO,
            "Request",
            extra={
                "method": method,
                "route": route,
                "status": status,
                "ms": round(seconds * 1e3),
                "key": key,
            },
        )
