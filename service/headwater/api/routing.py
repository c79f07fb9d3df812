"""The route class: checks the key and query, reads the body, and watches for a disconnect."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from headwater.api.access import authorize, check_owner
from headwater.api.bodies import BodySchema, read_json
from headwater.api.direct_calls import Handler, can_call_directly, direct_handler
from headwater.api.errors import DOCUMENTED
from headwater.api.receiving import cancel_on_disconnect
from headwater.api.rules import RULES, Access
from headwater.api.validation import invalid_request, unknown_query_option
from headwater.storage.callers import current_caller
from headwater.storage.idempotency import Idempotency, current_idempotency

BATCH_FIELDS = ("inputs", "input", "prompt", "candidates", "context", "spans")
CLIENT_DISCONNECTED = 499  # nginx's status for this; only the log and the metrics see this reply
DIRECT_ROUTES: dict[tuple[str, str], tuple[APIRoute, Handler]] = {}
"""By method and path, the inference routes that need neither the router nor FastAPI's handler."""


def resource(tag: str) -> APIRouter:
    """A router for one resource. `RULES` says who may call each of its routes."""

    class Route(APIRoute):
        def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
            [self.method] = options["methods"]
            self.access = RULES.get(f"{self.method} {path.replace(':path}', '}')}", "admin")
            if self.access != "public":
                extra: dict[str, Any] = {"security": [{"bearer": []}], "x-access": self.access}
                options["openapi_extra"] = extra | (options.get("openapi_extra") or {})
                options["responses"] = DOCUMENTED | (options.get("responses") or {})
            super().__init__(path, endpoint, **options)

        def get_route_handler(self) -> Handler:
            if self.access != "inference" or not can_call_directly(self):
                return _wrap_handler(self, super().get_route_handler(), self.access)
            handler = _wrap_handler(self, direct_handler(self), self.access)
            if not self.dependant.path_params:
                DIRECT_ROUTES[self.method, self.path] = self, handler
            return handler

    return APIRouter(tags=[tag], route_class=Route)


def _wrap_handler(route: APIRoute, endpoint: Handler, access: Access) -> Handler:
    model: Any = route.body_field.field_info.annotation if route.body_field else None
    schema = body_schema(model, access) if model else None
    fields = model.model_fields if model else {}
    options = _query_options(route, model, access)

    async def handle(request: Request) -> Response:
        state = request.app.state
        settings = state["settings"]  # an attribute of `state` takes five times as long to read
        caller = authorize(settings, state["storage"].keyring, request, access)
        current_caller.set(caller)
        if caller.requests_per_minute is not None and access != "public":
            await state.process.admit(caller)
        if access == "owner":
            await check_owner(request, request.path_params)
        if options is not None and request.scope["query_string"]:
            for name in request.query_params:  # OpenAI's Azure client adds `api-version` to all
                if name not in options and not (name == "api-version" and access == "inference"):
                    raise unknown_query_option(name, options, fields)
        try:
            if schema is None:
                current_idempotency.set(_idempotency(request, None))
                return await endpoint(request)
            request = await read_json(request, schema, settings)
            if access != "inference":
                current_idempotency.set(_idempotency(request, request.state.json))
            if access == "owner":
                await check_owner(request, request.state.json)
            async with cancel_on_disconnect(request):  # which removes its work from the queue
                return await endpoint(request)
        except RequestValidationError as error:
            raise invalid_request(error.errors(), error.body, fields) from None
        except ClientDisconnect:
            return Response(status_code=CLIENT_DISCONNECTED)

    async def handle_and_announce(request: Request) -> Response:
        try:
            return await handle(request)
        finally:
            await request.app.state.process.announce_changes()

    # Predictions, probes and metrics change nothing, and must never wait for the database.
    quiet = access == "public" or route.path == "/metrics" or (access == "inference" and model)
    return handle if quiet else handle_and_announce


def _idempotency(request: Request, body: Any) -> Idempotency | None:
    header = request.headers.get("idempotency-key")
    return Idempotency(header, [request.path_params, body]) if header else None


def body_schema(model: type[BaseModel], access: Access) -> BodySchema:
    """`rows` are inputs to a prediction, but a fit may have any number."""
    return BodySchema(model, (*BATCH_FIELDS, "rows") if access == "inference" else BATCH_FIELDS)


def _query_options(
    route: APIRoute, model: type[BaseModel] | None, access: Access
) -> list[str] | None:
    """The route's query options, or None if it ignores unknown ones.

    Pages and probes do, and so do the OpenAI and Hugging Face routes, which ignore unknown fields.
    """
    if access == "public" or (model and model.model_config.get("extra") != "forbid"):
        return None
    parameters = get_flat_params(route.dependant)
    not_query = (params.Path, params.Header, params.Cookie)
    return [one.alias for one in parameters if not isinstance(one.field_info, not_query)]
