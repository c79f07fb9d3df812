"""The route class: checks the key, reads the body, and cancels when the client disconnects."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from headwater.api.access import Access, authorize
from headwater.api.bodies import read_json
from headwater.api.errors import DOCUMENTED, invalid_request

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
CLIENT_DISCONNECTED = 499  # nginx's status for this; only the log and the metrics see this reply


def resource(tag: str, *, access: Access) -> APIRouter:
    """A router for one resource. `access` is the lowest role that may call its routes."""

    class Route(APIRoute):
        def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
            if access != "public":
                extra: dict[str, Any] = {"security": [{"bearer": []}], "x-access": access}
                options["openapi_extra"] = extra | (options.get("openapi_extra") or {})
            super().__init__(path, endpoint, **options)

        def get_route_handler(self) -> Handler:
            return _wrap_handler(self, super().get_route_handler(), access)

    return APIRouter(
        tags=[tag], route_class=Route, responses={} if access == "public" else DOCUMENTED
    )


def _wrap_handler(route: APIRoute, endpoint: Handler, access: Access) -> Handler:
    body = route.body_field.field_info.annotation if route.body_field else None

    async def handle(request: Request) -> Response:
        settings = request.app.state.settings
        request.state.role = authorize(settings, request.headers, access)
        try:
            if body is None:
                return await endpoint(request)
            return await _cancel_on_disconnect(await read_json(request, settings), endpoint)
        except RequestValidationError as error:
            raise invalid_request(error, getattr(body, "model_fields", ())) from None
        except ClientDisconnect:
            return Response(status_code=CLIENT_DISCONNECTED)

    return handle


async def _cancel_on_disconnect(request: Request, endpoint: Handler) -> Response:
    """Cancel the endpoint if its client disconnects, which removes its work from the queue."""

    async def watch() -> None:
        await request.receive()  # the body is read, so the next message is the disconnect
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(watch())
            try:
                return await endpoint(request)
            finally:
                watcher.cancel()
    except TimeoutError:
        if scope.expired():
            raise ClientDisconnect from None
        raise
