"""POST /v1/completions, compatible with OpenAI's API."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import Response
from fastapi.responses import StreamingResponse

from headwater.api.arrays import model_headers
from headwater.api.dependencies import RuntimeDep
from headwater.api.large_replies import large_reply
from headwater.api.routing import resource
from headwater.failures import detail, explain
from headwater.language_models.completions import CompletionGenerator
from headwater.logs import request_id
from headwater.schemas.base import ErrorReply
from headwater.schemas.completions import Completion, CompletionRequest

router = resource("Language models")

EVENT_STREAM = "text/event-stream"
EVENT = {
    "type": "object",
    "required": ["data"],
    "properties": {
        "data": {"type": "string", "description": "A completion or an error as JSON, or `[DONE]`."}
    },
}
# Without X-Accel-Buffering, nginx holds events back until its buffer is full.
STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


@router.post(
    "/v1/completions",
    summary="Generate text",
    response_model=Completion,
    responses={200: {"content": {EVENT_STREAM: {"schema": EVENT}}}},
)
async def completions(request: CompletionRequest, runtime: RuntimeDep) -> Response:
    """Continue prompts, or score them with `echo` and `logprobs`.

    OpenAI's clients and lm-eval work as they are. Headers say which version and precision
    answered. Generation ends when its client leaves.
    """
    generator = await CompletionGenerator.open(runtime, request)
    headers = model_headers(generator.model_reply)
    if request.stream:
        return StreamingResponse(_events(generator), 200, headers | STREAM_HEADERS, EVENT_STREAM)
    return await large_reply(await generator.complete(), generator.entries, headers)


async def _events(generator: CompletionGenerator) -> AsyncIterator[str]:
    try:
        async with aclosing(generator.events()) as events:
            async for event in events:
                yield f"data: {event.model_dump_json()}\n\n"
    except Exception as error:  # the status is sent already; OpenAI's clients raise this event
        reply = ErrorReply(error=detail(explain(error, request_id.get() or "no id")))
        yield f"data: {reply.model_dump_json()}\n\n"
    else:
        yield "data: [DONE]\n\n"
