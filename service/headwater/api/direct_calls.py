"""Calls an inference route's function without FastAPI's general machinery.

FastAPI inspects every dependency anew for each request, which takes longer than a small model's
pass. Here that is done once, with FastAPI's own fields, so that errors and replies are the same.
"""

from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from inspect import isasyncgenfunction, iscoroutinefunction, signature
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import Response

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
_NO_BODY = {"type": "missing", "loc": ("body",)}


def can_call_directly(route: APIRoute) -> bool:
    """Whether it takes only a body, path parameters, the request and dependencies on the request.

    It must also have no option that changes how its reply is written.
    """
    dependant = route.dependant
    known: list[Any] = [*dependant.body_params, *dependant.path_params, *dependant.dependencies]
    names = {one.name for one in known} | ({dependant.request_param_name} - {None})
    return (
        iscoroutinefunction(route.endpoint)
        and [one.field_info.is_required() for one in dependant.body_params] == [True]
        and names == signature(route.endpoint).parameters.keys()
        and all(
            one.call
            and list(signature(one.call).parameters) == [one.request_param_name]
            and (
                iscoroutinefunction(one.call)
                or (isasyncgenfunction(one.call) and one.scope == "function")
            )
            for one in dependant.dependencies
        )
        and not any(
            value
            for name, value in vars(route).items()
            if name == "status_code" or name.startswith(("response_model_ex", "response_model_in"))
        )
    )


def direct_handler(route: APIRoute) -> Handler:
    """Does what FastAPI's handler does. The request's body must be parsed already."""
    dependant, function = route.dependant, route.endpoint
    [body], path_params = dependant.body_params, dependant.path_params
    calls: dict[Any, Any] = {one.name: one.call for one in dependant.dependencies}
    values = {name: call for name, call in calls.items() if iscoroutinefunction(call)}
    contexts = {name: asynccontextmanager(calls[name]) for name in calls if name not in values}
    reply_type: TypeAdapter[Any] = TypeAdapter(route.response_model or Any)

    async def handle(request: Request) -> Response:
        arguments, errors, sent = {}, [], await request.json()
        for field in path_params:
            value, place = request.path_params[field.alias], ("path", field.alias)
            arguments[field.name], found = field.validate(value, loc=place, as_string=True)
            errors += found
        arguments[body.name], found = body.validate(sent, loc=("body",))
        if errors := errors + ([_NO_BODY] if sent is None else found):
            raise RequestValidationError(errors, body=sent)
        if dependant.request_param_name:
            arguments[dependant.request_param_name] = request
        for name, call in values.items():
            arguments[name] = await call(request)
        if contexts:
            async with AsyncExitStack() as stack:
                for name, context in contexts.items():
                    arguments[name] = await stack.enter_async_context(context(request))
                reply = await function(**arguments)
        else:
            reply = await function(**arguments)
        if isinstance(reply, Response):
            return reply
        content = reply_type.dump_json(reply_type.validate_python(reply), by_alias=True)
        return Response(content, media_type="application/json")

    return handle
